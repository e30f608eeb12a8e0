-- webhook:ID                 a registration; `name` stands for its task in the next key
-- task-webhooks:OWNER:NAME   the webhooks of a task
-- counted:OWNER              webhooks that count against the owner, scored by until when

-- The task of a webhook that is kept only until its queue is empty, as in webhook.rs.
local REPLACED = '\0replaced'

-- Takes a webhook from its task's set and its owner's count.
local function unlist(id, owner)
  local name = call('HGET', key('webhook', id), 'name')
  if name then
    local set = key('task-webhooks', owner .. ':' .. name)
    call('SREM', set, id)
    if call('EXISTS', set) == 0 then call('ZREM', expiries, set) end
  end
  call('ZREM', key('counted', owner), id)
end

-- With no owner, only the webhook's queue is left.
local function remove_webhook(id, owner)
  discard(queue_of(id, owner))
  if owner then unlist(id, owner) end
  call('ZREM', expiries, key('webhook', id))
  call('DEL', key('webhook', id))
end

-- The agent was told that what is queued had arrived, so a replaced webhook stays to deliver it.
local function retire(id, owner)
  if call('EXISTS', key('queue', id)) == 0 then return remove_webhook(id, owner) end
  unlist(id, owner)
  call('HSET', key('webhook', id), 'task', REPLACED, 'stream', '', 'ended', 1)
end

-- Sets how long a webhook lasts, and how long it counts against its owner.
local function renew(id, life, idle)
  local owner, name, ended = unpack(call('HMGET', key('webhook', id), 'owner', 'name', 'ended'))
  expire_at(key('webhook', id), now + life)
  if name then
    local set = key('task-webhooks', owner .. ':' .. name)
    call('SADD', set, id)
    expire_at(set, math.max(now + life, expiry_of(set)))
  end
  if ended == '1' then
    call('ZREM', key('counted', owner), id)
  else
    call('ZADD', key('counted', owner), digits(now + math.min(life, idle)), id)
    keep(key('counted', owner), idle)
  end
end

-- The owner of a webhook that may serve this task, or nothing and the reason.
local function owner_for(id, task)
  local owner, bound = unpack(call('HMGET', key('webhook', id), 'owner', 'task'))
  if not owner or bound == REPLACED then return nil, 'missing' end
  if bound and task and bound ~= task then return nil, 'other task' end
  return owner
end

-- Returns whether there was room.
function operations.register()
  local id, owner, blob, limit, life, idle, task, name = take(), take(), take(), number(), number(), number(), take(), take()
  if call('ZCOUNT', key('counted', owner), '(' .. digits(now), '+inf') >= limit then return 0 end
  call('HSET', key('webhook', id), 'owner', owner, 'blob', blob, 'stream', '', 'version', 0, 'ended', 0, 'next', 0)
  if task then call('HSET', key('webhook', id), 'task', task, 'name', name) end
  call('ZREMRANGEBYSCORE', key('counted', owner), '-inf', digits(now))
  renew(id, life, idle)
  return 1
end

function operations.bind()
  local id, task, name, life, idle, config = take(), take(), take(), number(), number(), take()
  local owner, refusal = owner_for(id, task)
  if not owner then return refusal end
  call('HSET', key('webhook', id), 'task', task, 'name', name)
  if config then
    for _, other in ipairs(call('SMEMBERS', key('task-webhooks', owner .. ':' .. name))) do
      if other ~= id and call('HGET', key('webhook', other), 'config') == config then retire(other, owner) end
    end
    call('HSET', key('webhook', id), 'config', config)
  end
  renew(id, life, idle)
  return 'bound'
end

-- Returns whether the webhook exists.
function operations.amend()
  local id, blob, life, idle = take(), take(), number(), number()
  local owner, task = unpack(call('HMGET', key('webhook', id), 'owner', 'task'))
  if not owner or task == REPLACED then return 0 end
  call('HSET', key('webhook', id), 'blob', blob)
  renew(id, life, idle)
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
  reply[9], reply[10] = expiry_of(key('webhook', id)), queue
  return reply
end

-- Imports a webhook and its queue, unless it has expired or is there already.
function operations.restore_webhook()
  local id, life, idle, owner = take(), number() - now, number(), take()
  local webhook = key('webhook', id)
  if now + life <= certain or call('EXISTS', webhook) == 1 then return end
  call('HSET', webhook, 'owner', owner, 'blob', take(), 'stream', take(), 'version', take(), 'ended', take(), 'next', take())
  if flag() then call('HSET', webhook, 'task', take(), 'name', take()) end
  if flag() then call('HSET', webhook, 'config', take()) end
  local queue = queue_of(id, owner)
  while taken < #ARGV do push(queue, number(), take()) end
  renew(id, life, idle)
end

