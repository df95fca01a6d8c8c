//! Keeps a flood from filling the disk.
//!
//! Each metered record carries its tool's running counts, so the log's own lock
//! guards them and there is no second file to create, protect or lose.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use leash_cli::Result;
use serde::{Deserialize, Serialize};

use crate::{Locked, Log};

const BREAKER_EVENT: &str = "breaker";
const SECONDS_A_DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many metered records a tool may write in one `period`.
    pub count: u32,
    pub period: Duration,
    /// How many bytes a tool may add to the log in one UTC day.
    pub daily_bytes: u64,
}

#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Admission {
    Recorded {
        seq: u64,
    },
    /// Over `count`. The action must not happen.
    TooFast {
        retry_in: Duration,
    },
    /// Over `daily_bytes`. The action must not happen.
    OverBudget {
        retry_in: Duration,
    },
}

/// A tool's use of the log before the record that carries this.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Meter {
    /// When the current period began, in Unix seconds.
    since: i64,
    count: u32,
    day_bytes: u64,
}

#[derive(Serialize)]
struct Metered<Fields> {
    #[serde(flatten)]
    fields: Fields,
    meter: Meter,
}

#[derive(Serialize)]
struct Tripped {
    limit: &'static str,
}

#[derive(Deserialize)]
struct Earlier<'a> {
    time: Timestamp,
    #[serde(borrow)]
    tool: Cow<'a, str>,
    #[serde(borrow)]
    event: Cow<'a, str>,
    meter: Option<Meter>,
}

impl Log {
    /// Appends a record unless this tool is over its limits. The first record
    /// that is turned away becomes one `breaker` record; the rest write nothing.
    pub fn append_metered(
        &mut self,
        limits: Limits,
        event: &str,
        fields: &impl Serialize,
    ) -> Result<Admission> {
        let mut locked = self.lock()?;
        let now = Timestamp::now().as_second();
        let (mut meter, already_tripped) = read_meter(&locked, now)?;
        let period = limits.period.as_secs() as i64;
        if !(meter.since..meter.since.saturating_add(period)).contains(&now) {
            (meter.since, meter.count) = (now, 0);
        }
        let wait = |seconds: i64| Duration::from_secs(seconds.unsigned_abs());
        let (limit, refusal) = if meter.day_bytes >= limits.daily_bytes {
            (
                "daily-bytes",
                Admission::OverBudget { retry_in: wait(SECONDS_A_DAY - now % SECONDS_A_DAY) },
            )
        } else if meter.count >= limits.count {
            ("rate", Admission::TooFast { retry_in: wait(meter.since + period - now) })
        } else {
            meter.count += 1;
            let seq = locked.push(event, &Metered { fields, meter })?;
            locked.write()?;
            return Ok(Admission::Recorded { seq });
        };
        if !already_tripped {
            locked.push(BREAKER_EVENT, &Metered { fields: Tripped { limit }, meter })?;
            locked.write()?;
        }
        Ok(refusal)
    }
}

/// The tool's latest counts with the bytes that it wrote since, and whether they come from a tripped breaker.
fn read_meter(locked: &Locked, now: i64) -> Result<(Meter, bool)> {
    let mut tail = locked.tail();
    let mut bytes_since = 0;
    while let Some(line) = tail.previous_line()? {
        let Ok(record) = serde_json::from_slice::<Earlier>(line) else { continue };
        let written = record.time.as_second();
        if written < now - SECONDS_A_DAY {
            break;
        }
        if record.tool != locked.log.tool {
            continue;
        }
        let today = written / SECONDS_A_DAY == now / SECONDS_A_DAY;
        bytes_since += if today { line.len() as u64 } else { 0 };
        if let Some(meter) = record.meter {
            let day_bytes =
                if today { meter.day_bytes.saturating_add(bytes_since) } else { bytes_since };
            return Ok((Meter { day_bytes, ..meter }, record.event == BREAKER_EVENT));
        }
    }
    Ok((Meter { day_bytes: bytes_since, ..Meter::default() }, false))
}
