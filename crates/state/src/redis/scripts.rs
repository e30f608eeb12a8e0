//! The Lua that runs in Redis: one script, whose first argument names the operation.

use std::sync::LazyLock;

use redis::{Cmd, RedisWrite, ToRedisArgs};

use crate::{Key, Route, Unavailable, clock::Clock};

/// Every key starts with this; `common.lua` says so too.
pub(super) const PREFIX: &str = "a2a-gate:";

pub(super) const SOURCE: &str = concat!(
    include_str!("lua/common.lua"),
    include_str!("lua/limits.lua"),
    include_str!("lua/index.lua"),
    include_str!("lua/queues.lua"),
    include_str!("lua/webhooks.lua"),
    include_str!("lua/outbox.lua"),
    include_str!("lua/upkeep.lua"),
    "return operations[operation]()",
);

static DIGEST: LazyLock<String> = LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

/// The command that runs one of the Lua's `operations`, ready for its arguments.
pub(super) fn call(operation: &'static str, clock: &Clock) -> Cmd {
    let mut command = redis::cmd("EVALSHA");
    command.arg(&*DIGEST).arg(0).arg(operation).arg(clock.now()).arg(clock.doubt());
    command
}

/// Keys travel, and appear in Redis's keys, as 32 hexadecimal digits.
impl ToRedisArgs for Key {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        out.write_arg_fmt(self);
    }
}

impl ToRedisArgs for Route {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        out.write_arg_fmt(format_args!("{}{}", self.caller, self.receiver));
    }
}

pub(super) fn parse_key(hex: &str) -> Result<Key, Unavailable> {
    let number =
        u128::from_str_radix(hex, 16).map_err(|_| Unavailable::because("a stored key is damaged"))?;
    Ok(Key(number.to_be_bytes()))
}

pub(super) fn parse_route(hex: &str) -> Result<Route, Unavailable> {
    let (caller, receiver) = hex.split_at_checked(32).unwrap_or_default();
    Ok(Route { caller: parse_key(caller)?, receiver: parse_key(receiver)? })
}

/// The tag of one of an owner's ids, as 16 hexadecimal digits.
pub(super) fn tag(owner: Key, id: &str) -> String {
    format!("{:016x}", owner.tag(id))
}

/// A task's id, and the name by which its owner's webhooks for it are found.
pub(super) fn task_arguments(task: &str) -> (&str, Key) {
    (task, Key::of(&[task.as_bytes()]))
}
