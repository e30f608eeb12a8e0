-- How many due queues one claim looks at.
local WINDOW = 512

-- The remaining arguments are the notifications.
function operations.enqueue()
  local id, task, name, life, quiet = take(), take(), take(), number(), number()
  local version, stream, ended, most, most_bytes = take(), take(), take(), number(), number()
  local webhook, owner, refusal = key('webhook', id), owner_for(id, task)
  if not owner then return refusal end
  if call('HGET', webhook, 'version') ~= version then return 'stale' end

  local count, bytes = #ARGV - taken, 0
  for index = taken + 1, #ARGV do bytes = bytes + #ARGV[index] end
  local function used(what) return tonumber(call('HGET', key('outbox', what), owner)) or 0 end
  if count > 0 and (used('count') + count > most or used('bytes') + bytes > most_bytes) then return 'full' end

  call('HSET', webhook, 'task', task, 'name', name, 'stream', stream, 'ended', ended)
  call('HINCRBY', webhook, 'version', 1)
  call('HINCRBY', webhook, 'next', count)
  for _ = 1, count do push(id, owner, now, take()) end
  renew(id, life, quiet)
  return 'stored'
end

-- The sequence number of the head of a queue, and its owner.
local function head_of(id)
  local owner, following = unpack(call('HMGET', key('webhook', id), 'owner', 'next'))
  local length = call('LLEN', key('queue', id))
  if owner and length > 0 then return following - length, owner end
end

-- The remaining arguments are the owners of deliveries under way. The reply is a list of what
-- `Claimed` in webhooks.rs describes. Its first write frees memory, so a full server allows it.
function operations.claim()
  local limit, per_owner, lease, room = number(), number(), number(), number()
  local busy, claimed = {}, {}
  for owner in take do busy[owner] = (busy[owner] or 0) + 1 end
  local members = call('ZRANGEBYSCORE', due, '-inf', digits(now), 'LIMIT', 0, WINDOW)
  for _, member in ipairs(members) do
    if #claimed >= limit or room <= 0 then break end
    local id, owner = member:sub(1, 32), member:sub(33)
    if (busy[owner] or 0) < per_owner then
      local sequence = head_of(id)
      call('ZREM', due, member)
      if sequence then
        local head, webhook = call('LINDEX', key('queue', id), 0), key('webhook', id)
        call('ZADD', due, digits(now + lease), member)
        busy[owner], room = (busy[owner] or 0) + 1, room - #head
        claimed[#claimed + 1] = { id, owner, call('HGET', webhook, 'blob'), head:sub(9), (struct.unpack('>I8', head)),
          call('HINCRBY', webhook, 'attempts', 1), sequence }
      else
        remove_webhook(id, owner)
      end
    elseif #members == WINDOW then
      -- A busy owner's queues go to the back, or they would hide everyone else's.
      call('ZREM', due, member)
      call('ZADD', due, digits(now), member)
    end
  end
  return claimed
end

function operations.finish()
  local id = take()
  local sequence, owner = head_of(id)
  if sequence ~= number() then return end
  pop(id, owner)
  call('HDEL', key('webhook', id), 'attempts')
  if head_of(id) then
    call('ZADD', due, digits(now), id .. owner)
  elseif call('HGET', key('webhook', id), 'task') == REPLACED then
    remove_webhook(id, owner)
  else
    call('ZREM', due, id .. owner)
  end
end

function operations.retry()
  local id = take()
  local sequence, owner = head_of(id)
  if sequence == number() then call('ZADD', due, digits(now + number()), id .. owner) end
end

-- The number of undelivered notifications.
function operations.queued()
  return tonumber(call('HGET', key('outbox', 'count'), 'all')) or 0
end

