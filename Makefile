.PHONY: build demo test lint bench

build:
	cargo build --release --locked

demo:
	@scripts/fetch-tools demo
	@cargo build --locked --quiet
	@demo/run

test:
	@scripts/fetch-tools test
	@scripts/run-tests

lint:
	@scripts/fetch-tools lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git grep -lIE '^(#!/.*sh$$|# shellcheck shell=)' -- ':!*.rs' ':!*.md' | xargs shellcheck --external-sources

bench: build
	@scripts/fetch-tools bench
	@bench/run
