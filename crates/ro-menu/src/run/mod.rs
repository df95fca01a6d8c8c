//! Carries out a plan: wires the pipes, holds the limits, and starts no shell.

mod answer;
mod group;
mod launch;
mod sandbox;
mod strays;
mod wiring;

use std::time::{Duration, Instant};

use leash_cli::{Context, Result, status};
use leash_config::Span;
use leash_menu::{Action, Condition, Menu, Pipeline, Plan, Program, Step};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cli::Places;
pub use answer::Answer;
use group::{Ending, Group};
use wiring::Wiring;

/// A filter that doubles a string on each line must not take the server's memory.
const MAX_MEMORY_BYTES: u64 = 2 << 30;

pub struct Runner<'a> {
    pub menu: &'a Menu,
    pub places: &'a Places,
    pub key: Option<&'a str>,
}

/// For the root step, whose output goes straight to the ro-menu that called it.
pub fn pass_through(runner: &Runner, plan: &Plan) -> Result<u8> {
    for program in programs(plan.steps()) {
        leash_host::find_program(&program.name)
            .map_or(Ok(()), |path| leash_config::check_owned_by_root(&path))?;
    }
    runner.run(plan, &mut Wiring::direct()?)
}

impl Runner<'_> {
    /// Runs the plan, and returns its exit status and what it printed.
    pub fn answer(&self, plan: &Plan) -> Result<(u8, Answer)> {
        let mut wiring = Wiring::collecting(Answer::new(self.output_limit(plan)))?;
        let status = self.run(plan, &mut wiring)?;
        Ok((status, wiring.into_answer()))
    }

    fn run(&self, plan: &Plan, wiring: &mut Wiring) -> Result<u8> {
        limit_resources().and_then(|()| strays::adopt()).context("cannot set limits")?;
        // Many commands on one line get no more time than the slowest of them would.
        let line_limit = plan
            .pipelines()
            .iter()
            .map(|pipeline| self.time_limit(pipeline))
            .max()
            .unwrap_or_default();
        let line_started = Instant::now();
        let mut status = 0;
        for pipeline in plan.pipelines() {
            match pipeline.condition {
                Condition::IfSucceeded if status != 0 => continue,
                Condition::IfFailed if status == 0 => continue,
                _ => {}
            }
            let own_limit = self.time_limit(pipeline);
            let (deadline, limit) = (Instant::now() + own_limit, own_limit)
                .min((line_started + line_limit, line_limit));
            match self.pipeline(pipeline, wiring, deadline)? {
                Ending::Exited(code) => status = code,
                Ending::CallerGone => return Ok(status::HUNG_UP),
                Ending::TimedOut => {
                    wiring.tell(format_args!(
                        "timed out after {}\nhint: narrow the command, or send fewer at once",
                        Span(limit)
                    ));
                    return Ok(status::TIMED_OUT);
                }
            }
        }
        Ok(status)
    }

    fn output_limit(&self, plan: &Plan) -> u64 {
        // Help is as long as the menu makes it, and a cut would break its JSON.
        if let [Pipeline { commands, .. }] = plan.pipelines()
            && let [Step { action: Action::Help(_), .. }] = &commands[..]
        {
            return u64::MAX;
        }
        let limit = |pipeline: &Pipeline<Step>| {
            let own = programs(&pipeline.commands).filter_map(|program| program.max_output).max();
            own.unwrap_or(self.menu.max_output.0)
        };
        plan.pipelines().iter().map(limit).max().unwrap_or_default()
    }

    /// An entry's own limit holds for its pipeline: `slow | head` is as slow as `slow`.
    fn time_limit(&self, pipeline: &Pipeline<Step>) -> Duration {
        programs(&pipeline.commands)
            .filter_map(|program| program.timeout)
            .max()
            .unwrap_or(self.menu.timeout.0)
    }

    fn pipeline(
        &self,
        pipeline: &Pipeline<Step>,
        wiring: &mut Wiring,
        deadline: Instant,
    ) -> Result<Ending> {
        let mut group = Group::default();
        let (mut input, mut last_without_process) = (None, None);
        for (index, step) in pipeline.commands.iter().enumerate() {
            let streams = wiring.streams(&mut input, index + 1 == pipeline.commands.len())?;
            last_without_process = self.launch(step, streams, &mut group, wiring)?;
        }
        Ok(match group.finish(wiring, deadline)? {
            Ending::Exited(status) => Ending::Exited(last_without_process.unwrap_or(status)),
            cut_short => cut_short,
        })
    }
}

fn programs<'a>(steps: impl IntoIterator<Item = &'a Step>) -> impl Iterator<Item = &'a Program> {
    steps.into_iter().filter_map(Step::program)
}

/// Set on ourselves, for the children to inherit.
fn limit_resources() -> std::io::Result<()> {
    for (resource, wanted) in [(Resource::Data, MAX_MEMORY_BYTES), (Resource::Core, 0)] {
        let limit = Some(getrlimit(resource).current.map_or(wanted, |current| current.min(wanted)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}
