//! Random base64 can spell a rule's word by chance, which must change nothing.

use operator_leash_mask::{Rules, Source};

const RANDOM: &str = "q7Rb2XkL9vTn4HsYd1Gm";
const LABELS: [&str; 5] =
    ["CERTIFICATE", "TRUSTED CERTIFICATE", "CERTIFICATE REQUEST", "X509 CRL", "PUBLIC KEY"];

fn mask(text: &str) -> String {
    String::from_utf8(Rules::built_in().mask(Source::Text, text.as_bytes()).0).unwrap()
}

/// A whole line of PEM.
fn line(start: &str) -> String {
    format!("{start}{}", RANDOM.repeat(4))[..64].into()
}

#[test]
fn a_public_block_is_kept_whatever_its_lines_spell() {
    let tokens = ["pqv+K10", "eyJ", "a/AKIAQ7RB2XKL9VTN4HSY/", "LS0tLS1CRUdJTiBQUklW"].map(line);
    let lower_case = line("Q").to_lowercase();
    for (label, middle) in LABELS.iter().cycle().zip(tokens.iter().chain([&lower_case])) {
        for last in ["V7xjpQCsPw==", "UNgPncVpsw==", "pw==", "a/secret", &line("eyJ")] {
            for (indent, end) in [("", "\n"), ("", "\r\n"), ("    ", "\n")] {
                let (begin, close) =
                    (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
                let lines = [&begin, &line("MIIB"), middle, &line(""), last, &close];
                let text = lines.map(|line| format!("{indent}{line}{end}")).concat().repeat(2);
                assert_eq!(mask(&text), text);
            }
        }
    }
}

#[test]
fn a_public_block_keeps_no_secret_that_follows_it() {
    let (begin, first) = ("-----BEGIN CERTIFICATE-----\n", line("MIIB"));
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", line("MIIE"));
    let whole = format!("{begin}{first}\naB==\n-----END CERTIFICATE-----\n");
    for before in [begin, &format!("{begin}{first}\n"), &whole] {
        for secret in ["password=hunter2", "AKIAQ7RB2XKL9VTN4HSY", &key] {
            let shown = mask(&format!("{secret}\n"));
            assert!(shown.contains("[masked]"));
            assert_eq!(mask(&format!("{before}{secret}\n")), format!("{before}{shown}"));
        }
    }
    for before in [begin, &whole] {
        assert_eq!(mask(&format!("{before}{}\n", line("eyJ"))), format!("{before}[masked]\n"));
    }
    let compose = format!("environment:\n  # {begin}  {first}\n  A: hunter2\n");
    assert!(!mask(&compose).contains("hunter2"));
}

#[test]
fn padding_after_a_name_is_no_assignment() {
    for (before, after, is_secret) in [
        ("UPLINK=", "\nPORT=22\n", true),
        ("UPLINK=\"", "\"\nPORT=22\n", true),
        ("  \"gossip\": \"", "\",\n  \"port\": 22\n", true),
        ("ssh-rsa AAAAB3NzaC1yc2E", " ann@laptop\n", false),
        ("  \"integrity\": \"sha512-", "\",\n  \"dev\": true\n", false),
        ("PublicKey = ", "\r\nAllowedIPs = 10.0.0.2/32\r\n", false),
        ("{\"ca\":\"", "\\n-----END CERTIFICATE-----\\n\"}\n", false),
    ] {
        for end in ["sPw==", "Vpsw==", "xpw=", "xpass=", "Xpsk=", "apiKEY=", "TOKEN2w=="] {
            let text = format!("{before}{RANDOM}{end}{after}");
            let expected =
                if is_secret { format!("{before}[masked]{after}") } else { text.clone() };
            assert_eq!(mask(&text), expected);
        }
    }
    assert!(!mask("if defaultAdministratorPassword== b\"hunter2\":\n").contains("hunter2"));
}

#[test]
fn a_secret_is_masked_whole_though_it_starts_like_a_path_or_holds_a_prefix() {
    for value in [
        "cPpuG/OYq",
        "/SiTgVh/=",
        "cjvje/oYr=",
        "/srv/==",
        "//=",
        "g5561m=",
        "aB3d+K10",
        "aB3d/K10",
    ] {
        let (start, padding) = value.split_at(value.find('=').unwrap_or(value.len()));
        let text = format!("UPLINK={start}{RANDOM}{RANDOM}{padding}\n");
        assert_eq!(mask(&text), "UPLINK=[masked]\n", "{text}");
    }
    for folder in ["/srv/", "/Volumes/", "/PostgreSQL/", "MyFiles/img", "/DATA/", "cache/img", "//"]
    {
        let text = format!("UPLOADS={folder}{RANDOM}\n");
        assert_eq!(mask(&text), text);
    }
}
