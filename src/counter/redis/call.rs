//! One run of the script: many checks in, their readings out. `head.lua` describes the format.

use std::sync::LazyLock;

use foldhash::{HashMap, HashMapExt};
use redis::{Cmd, Script};
use rmp::decode::{read_array_len, read_int};
use rmp::encode::{ByteBuf, write_array_len, write_bool, write_map_len, write_sint, write_str};

use super::keys::write_name;
use crate::algorithm::{self, Cell};
use crate::counter::{Ban, Effect, Key, Reading, Status, Step};

static SOURCE: LazyLock<String> = LazyLock::new(|| {
    [
        include_str!("head.lua"),
        algorithm::LUA,
        include_str!("decide.lua"),
    ]
    .concat()
});
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(&SOURCE));

/// How far back to look for an equal ask. A call's checks nearly all share a few rules.
const ASKS_COMPARED: usize = 16;

/// The command for these checks. `with_source` is for a Redis that has lost the script.
pub fn command<'a>(
    checks: impl Iterator<Item = &'a [Step]> + Clone,
    prefix: &str,
    now: Option<u64>,
    with_source: bool,
) -> Cmd {
    let step_count = checks.clone().map(<[Step]>::len).sum();
    let mut keys = Keys {
        numbers: HashMap::with_capacity(step_count),
        used: Vec::new(),
    };
    let numbers: Vec<usize> = checks
        .clone()
        .flatten()
        .map(|step| keys.number(step.key))
        .collect();

    let (mut asks, mut bans) = (Vec::<&Step>::new(), Vec::new());
    let mut program = Packer(ByteBuf::with_capacity(16 * step_count));
    program.array(checks.clone().count() + 4 * step_count);
    let mut numbers = numbers.into_iter();
    for steps in checks {
        program.number(steps.len() as u64);
        for (step, number) in steps.iter().zip(&mut numbers) {
            let mut recent = asks.len().saturating_sub(ASKS_COMPARED)..asks.len();
            let ask = recent
                .find(|index| is_same_ask(asks[*index], step))
                .unwrap_or_else(|| {
                    asks.push(step);
                    asks.len() - 1
                });
            let is_shared = keys.used[number - 1].1;
            let key = if is_shared {
                -(number as i64)
            } else {
                number as i64
            };
            if step.ban != Ban::Ignore {
                bans.push((key, keys.number(step.key.ban())));
            }
            program.number(ask as u64 + 1);
            program.signed(key);
            program.signed(step.room.map_or(-1, |room| room as i64));
            program.number(step.amount);
        }
    }

    let mut argument = Packer(ByteBuf::with_capacity(program.0.as_slice().len() + 256));
    argument.number(now.unwrap_or(0));
    argument.array(asks.len());
    asks.into_iter().for_each(|ask| argument.ask(ask));
    argument
        .0
        .as_mut_vec()
        .extend_from_slice(program.0.as_slice());
    argument.map(bans.len());
    for (key, ban) in bans {
        argument.signed(key);
        argument.number(ban as u64);
    }

    let size = argument.0.as_slice().len() + keys.used.len() * (prefix.len() + 17) + 64;
    let mut command = Cmd::with_capacity(keys.used.len() + 4, size);
    match with_source {
        true => command.arg("EVAL").arg(SOURCE.as_str()),
        false => command.arg("EVALSHA").arg(SCRIPT.get_hash()),
    };
    command.arg(keys.used.len());
    let mut name = Vec::new();
    for (key, _) in keys.used {
        write_name(&mut name, prefix, key);
        command.arg(name.as_slice());
    }
    command.arg(argument.0.as_slice());
    command
}

/// `None` if the reply is not the script's.
pub fn readings(mut reply: &[u8]) -> Option<Vec<Reading>> {
    let count = read_array_len(&mut reply).ok()? / 4;
    let mut number = || read_int::<u64, _>(&mut reply).ok();
    let now = number()?;
    let mut readings = Vec::with_capacity(count.min(4096) as usize);
    for _ in 0..count {
        let verdict = number()?;
        readings.push(Reading {
            status: *[Status::Passed, Status::Full, Status::Banned].get(verdict as usize % 4)?,
            banned_until: verdict / 4,
            cell: Cell {
                time: number()?,
                count: number()?,
                extra: number()?,
            },
            now,
        });
    }
    Some(readings)
}

fn is_same_ask(a: &Step, b: &Step) -> bool {
    (a.meter, a.effect, a.ban, a.shadow) == (b.meter, b.effect, b.ban, b.shadow)
}

struct Keys {
    numbers: HashMap<Key, usize>,
    /// Each key once, and whether it came up again.
    used: Vec<(Key, bool)>,
}

impl Keys {
    /// The key's place in `KEYS`, which counts from 1.
    fn number(&mut self, key: Key) -> usize {
        let number = *self.numbers.entry(key).or_insert(self.used.len() + 1);
        match self.used.get_mut(number - 1) {
            Some((_, is_shared)) => *is_shared = true,
            None => self.used.push((key, false)),
        }
        number
    }
}

/// Writes MessagePack to memory, which cannot fail.
struct Packer(ByteBuf);

impl Packer {
    fn signed(&mut self, number: i64) {
        _ = write_sint(&mut self.0, number);
    }

    fn number(&mut self, number: u64) {
        self.signed(number as i64);
    }

    fn array(&mut self, length: usize) {
        _ = write_array_len(&mut self.0, length as u32);
    }

    fn map(&mut self, length: usize) {
        _ = write_map_len(&mut self.0, length as u32);
    }

    fn ask(&mut self, step: &Step) {
        let (effect, handed_back) = match step.effect {
            Effect::Spend => (1, None),
            Effect::Refund => (2, None),
            Effect::Clear => (3, None),
            Effect::HandBack {
                charged_at,
                used_before,
            } => (4, Some((charged_at, used_before))),
        };
        let ban = match step.ban {
            Ban::Ignore => None,
            Ban::Respect => Some(0),
            Ban::Impose(length) => Some(length),
        };
        let numbers = [
            ("algorithm", Some(step.meter.algorithm as u64)),
            ("window", Some(step.meter.window)),
            ("limit", Some(step.meter.limit)),
            ("effect", Some(effect)),
            ("ban", ban),
            ("charged_at", handed_back.map(|charge| charge.0)),
            ("used_before", handed_back.map(|charge| charge.1)),
        ];
        let given = numbers
            .iter()
            .filter_map(|(name, number)| Some((name, (*number)?)));
        self.map(given.clone().count() + 1);
        for (name, number) in given {
            _ = write_str(&mut self.0, name);
            self.number(number);
        }
        _ = write_str(&mut self.0, "shadow");
        _ = write_bool(&mut self.0, step.shadow);
    }
}
