-- webhook:ID                 a registration; `name` stands for its task in the next key
-- task-webhooks:OWNER:NAME   the webhooks of a task
-- counted:OWNER              webhooks that count against the owner, scored by until when
-- queue:ID                   notifications, each after the time it was queued (8 bytes)
-- outbox:due                 webhook and owner of each queue, scored by when it is due
-- outbox:count, outbox:bytes what each owner has queued; `all` is the count of them all

local due = key('outbox', 'due')

-- The task of a webhook that is kept only until its queue is empty, as in webhook.rs.
local REPLACED = '\0replaced'

local function account(owner, count, bytes)
  call('HINCRBY', key('outbox', 'count'), 'all', count)
  call('HINCRBY', key('outbox', 'bytes'), owner, digits(bytes))
  if call('HINCRBY', key('outbox', 'count'), owner, count) <= 0 then
    call('HDEL', key('outbox', 'count'), owner)
    call('HDEL', key('outbox', 'bytes'), owner)
  end
end

local function push(id, owner, queued, notification)
  call('RPUSH', key('queue', id), struct.pack('>I8', queued) .. notification)
  call('ZADD', due, 'NX', digits(now), id .. owner)
  account(owner, 1, #notification)
end

local function pop(id, owner)
  local head = call('LPOP', key('queue', id))
  -- Not `-(#head - 8)`: for an empty notification that is minus zero, which is no integer to Redis.
  if head then account(owner, -1, 8 - #head) end
  return head
end

-- Takes a webhook from its task's set and its owner's count.
local function unlist(id, owner)
  local name = call('HGET', key('webhook', id), 'name')
  if name then call('SREM', key('task-webhooks', owner .. ':' .. name), id) end
  call('ZREM', key('counted', owner), id)
end

local function remove_webhook(id, owner)
  while pop(id, owner) do end
  unlist(id, owner)
  call('ZREM', due, id .. owner)
  call('DEL', key('webhook', id))
end

-- The agent was told that what is queued had arrived, so a replaced webhook stays to deliver it.
local function retire(id, owner)
  if call('EXISTS', key('queue', id)) == 0 then return remove_webhook(id, owner) end
  unlist(id, owner)
  call('HSET', key('webhook', id), 'task', REPLACED, 'stream', '', 'ended', 1)
end

-- Sets how long a webhook lasts, and how long it counts against its owner.
local function renew(id, life, quiet)
  local owner, name, ended = unpack(call('HMGET', key('webhook', id), 'owner', 'name', 'ended'))
  call('PEXPIRE', key('webhook', id), millis(life))
  if name then
    call('SADD', key('task-webhooks', owner .. ':' .. name), id)
    keep(key('task-webhooks', owner .. ':' .. name), life)
  end
  if ended == '1' then
    call('ZREM', key('counted', owner), id)
  else
    call('ZADD', key('counted', owner), digits(now + math.min(life, quiet)), id)
    keep(key('counted', owner), quiet)
  end
end

-- The owner of a webhook that may serve this task, or nothing and the reason.
local function owner_for(id, task)
  local owner, bound = unpack(call('HMGET', key('webhook', id), 'owner', 'task'))
  if not owner or bound == REPLACED then return nil, 'missing' end
  if bound and bound ~= task then return nil, 'other task' end
  return owner
end

-- Returns whether there was room.
function operations.register()
  local id, owner, blob, limit, life, quiet, task, name = take(), take(), take(), number(), number(), number(), take(), take()
  if call('ZCOUNT', key('counted', owner), '(' .. digits(now), '+inf') >= limit then return 0 end
  call('HSET', key('webhook', id), 'owner', owner, 'blob', blob, 'stream', '', 'version', 0, 'ended', 0, 'next', 0)
  if task then call('HSET', key('webhook', id), 'task', task, 'name', name) end
  call('ZREMRANGEBYSCORE', key('counted', owner), '-inf', digits(now))
  renew(id, life, quiet)
  return 1
end

function operations.bind()
  local id, task, name, life, quiet, config = take(), take(), take(), number(), number(), take()
  local owner, refusal = owner_for(id, task)
  if not owner then return refusal end
  call('HSET', key('webhook', id), 'task', task, 'name', name)
  if config then
    for _, other in ipairs(call('SMEMBERS', key('task-webhooks', owner .. ':' .. name))) do
      if other ~= id and call('HGET', key('webhook', other), 'config') == config then retire(other, owner) end
    end
    call('HSET', key('webhook', id), 'config', config)
  end
  renew(id, life, quiet)
  return 'bound'
end

-- Returns whether the webhook exists.
function operations.amend()
  local id, blob, life, quiet = take(), take(), number(), number()
  local owner, task = unpack(call('HMGET', key('webhook', id), 'owner', 'task'))
  if not owner or task == REPLACED then return 0 end
  call('HSET', key('webhook', id), 'blob', blob)
  renew(id, life, quiet)
  return 1
end

function operations.release_webhook()
  local owner, id = take(), take()
  call('ZREM', key('counted', owner), id)
end

function operations.unregister()
  local id = take()
  local owner = call('HGET', key('webhook', id), 'owner')
  if owner then remove_webhook(id, owner) end
end

-- The reply is what `Stored` in webhooks.rs describes.
function operations.read_webhook()
  local id, queue = take(), {}
  local reply = call('HMGET', key('webhook', id), 'owner', 'task', 'config', 'blob', 'stream', 'version', 'ended', 'next')
  if not reply[1] then return false end
  for index, entry in ipairs(flag() and call('LRANGE', key('queue', id), 0, -1) or {}) do
    queue[index] = { (struct.unpack('>I8', entry)), entry:sub(9) }
  end
  reply[9], reply[10] = now + call('PTTL', key('webhook', id)) * 1000, queue
  return reply
end

-- Imports a webhook and its queue, unless it has expired or is there already.
function operations.restore_webhook()
  local id, life, quiet, owner = take(), number() - now, number(), take()
  local webhook = key('webhook', id)
  if life <= 0 or call('EXISTS', webhook) == 1 then return end
  call('HSET', webhook, 'owner', owner, 'blob', take(), 'stream', take(), 'version', take(), 'ended', take(), 'next', take())
  if flag() then call('HSET', webhook, 'task', take(), 'name', take()) end
  if flag() then call('HSET', webhook, 'config', take()) end
  while taken < #ARGV do push(id, owner, number(), take()) end
  renew(id, life, quiet)
end

