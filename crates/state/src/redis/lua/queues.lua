-- queue:ID                    notifications, each after the time it was queued (8 bytes)
-- queue-state:ID              its owner, route, count, bytes, and the attempts at its head
-- route:ROUTE                 the queues of one caller and receiver, scored by when each is due
-- outbox:routes               routes, scored by when their first queue is due
-- outbox:count, outbox:bytes  what is queued for each owner, and each owner and receiver; `all` counts all
-- outbox:due                  an earlier release's queues: webhook and owner
-- A route is the caller's key, then the receiver's.

local routes, earlier_queues = key('outbox', 'routes'), key('outbox', 'due')

local function account(name, count, bytes)
  call('HINCRBY', key('outbox', 'bytes'), name, digits(bytes))
  if call('HINCRBY', key('outbox', 'count'), name, digits(count)) <= 0 then
    call('HDEL', key('outbox', 'count'), name)
    call('HDEL', key('outbox', 'bytes'), name)
  end
end

-- Sets when a queue is due, or takes it off its route. A full server allows a script whose first
-- write frees memory, so this starts with one.
local function schedule(queue, due)
  local route = key('route', queue.route)
  call('ZREM', route, queue.id)
  if due then call('ZADD', route, digits(due), queue.id) end
  local first = call('ZRANGE', route, 0, 0, 'WITHSCORES')[2]
  if first then call('ZADD', routes, first, queue.route) else call('ZREM', routes, queue.route) end
end

-- Sets a queue's size in its state and in its receiver's account.
local function resize(queue, count, bytes)
  local state = key('queue-state', queue.id)
  account(queue.owner .. queue.route:sub(33), count - queue.count, bytes - queue.bytes)
  if count == 0 then
    schedule(queue)
    call('DEL', state)
  else
    if queue.count == 0 then schedule(queue, now) end
    call('HSET', state, 'owner', queue.owner, 'route', queue.route, 'count', count, 'bytes', digits(bytes))
  end
  queue.count, queue.bytes = count, bytes
end

-- The same, and in its owner's account.
local function grow(queue, count, bytes)
  call('HINCRBY', key('outbox', 'count'), 'all', digits(count))
  account(queue.owner, count, bytes)
  resize(queue, queue.count + count, queue.bytes + bytes)
end

-- A webhook's queue, which may be empty. An earlier release keeps no state, so what it wrote is measured.
local function queue_of(id, owner)
  local state = call('HMGET', key('queue-state', id), 'owner', 'route', 'count', 'bytes', 'failing')
  owner = state[1] or owner
  if not owner then return end
  local queue = { id = id, owner = owner, route = state[2] or ('0'):rep(32) .. owner,
    count = tonumber(state[3]) or 0, bytes = tonumber(state[4]) or 0, failing = state[5] == '1' }
  if call('LLEN', key('queue', id)) ~= queue.count then
    call('ZREM', earlier_queues, id .. owner)
    local entries, bytes = call('LRANGE', key('queue', id), 0, -1), 0
    for _, entry in ipairs(entries) do bytes = bytes + #entry - 8 end
    resize(queue, #entries, bytes)
  end
  return queue
end

local function reroute(queue, route)
  local count, bytes, old = queue.count, queue.bytes, queue.route
  if count > 0 and old ~= route then
    local due = tonumber(call('ZSCORE', key('route', old), queue.id)) or now
    schedule(queue)
    account(queue.owner .. old:sub(33), 0 - count, 0 - bytes)
    queue.route = route
    account(queue.owner .. route:sub(33), count, bytes)
    call('HSET', key('queue-state', queue.id), 'route', route)
    schedule(queue, due)
  end
  queue.route = route
end

local function push(queue, queued, notification)
  call('RPUSH', key('queue', queue.id), struct.pack('>I8', queued) .. notification)
  grow(queue, 1, #notification)
end

-- Differences are written `0 - x` and `8 - x`, since `-x` can be minus zero, which is no integer to Redis.
local function pop(queue)
  grow(queue, -1, 8 - #call('LPOP', key('queue', queue.id)))
end

local function discard(queue)
  if not queue or queue.count == 0 then return end
  call('UNLINK', key('queue', queue.id))
  grow(queue, 0 - queue.count, 0 - queue.bytes)
end

