-- Drop from the partition $messages those of each of `stale(component, since)` from that step on.
DELETE FROM $messages AS m USING stale WHERE m.component = stale.component AND step >= since;
