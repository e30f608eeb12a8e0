"""Where the gateway's CPU time goes in the loads of `peers`, from `perf record`."""

import re
from collections import Counter
from collections.abc import Iterator

from ..harness.process import Failure, output_of
from ..harness.report import Cell, Table
from ..harness.rig import Rig
from . import peers

# The first pattern that matches "thread|object|symbol" names the work. Inlined code counts for its caller.
_WORK = {
    "Background threads: the store and the audit writer": r"^(?!worker)",
    "Kernel: sockets, epoll, page faults": r"\|\[kernel",
    "Allocation": r"\|_?mi_|raw_vec|drop_in_place|drop_slow",
    "Copying and comparing memory": r"\|__mem",
    "Parsing JSON": r"jiter|json::(parse|template)|simdutf8",
    "Reading text for hidden characters and secrets": r"gate_sanitize|fearless_simd|gate_content::(text|guard)",
    "Schemas and contracts": r"jsonschema|regex|gate_content::contract|dec2flt",
    "Protocol fields, framing events, writing JSON": r"gate_protocol|memchr",
    "Credentials, rules, limits, the identity token": r"gate_policy|::(auth|credentials|budget)::|quick_cache",
    "Seals and the index entry": r"blake3|gate_identity|gate_state|::ids::|base64|postcard|jiff",
    "The audit record, metrics and clocks": r"telemetry|prometheus|vdso|clock_gettime|itoa|rand",
    "The request path itself": r"gate_proxy",
    "HTTP and the runtime: hyper, tokio": r"hyper|http|tokio|bytes|mio|pingora|futures|want|libc\.so",
    "Other library code": r"",
}


def run(rig: Rig) -> Iterator[Table]:
    costs = [_profile(rig, load) for load in peers.LOADS]
    order = sorted(_WORK, key=lambda work: -costs[0][work])
    rows: list[list[Cell]] = [[work, *(cost[work] for cost in costs)] for work in order]
    rows.append(["In all", *(sum(cost.values()) for cost in costs)])
    yield Table("Where the time goes: CPU µs per call", ["Work", *peers.LOADS], rows)


def _profile(rig: Rig, load: str) -> dict[str, float]:
    data = rig.path("perf.data")
    with rig.scope() as scoped:
        gateway, case = peers.prepare(scoped, load, "a2a-gate")
        command = ["perf", "record", "--freq=2000", f"--output={data}", f"--pid={gateway.process.pid}"]
        scoped.start(command, rig.path("perf.log")).wait_for(data.exists, "perf")
        cost = case().cpu_us
    report = output_of("perf", "report", f"--input={data}", "--fields=sample,comm,dso,sym", "-t|", "--quiet")
    samples: Counter[str] = Counter()
    for line in filter(None, report.decode(errors="replace").splitlines()):
        count, _, place = re.sub(r"\s*\|\s*(\[.\] )?", "|", line).partition("|")
        samples[next(work for work, pattern in _WORK.items() if re.search(pattern, place))] += int(count)
    if not samples:
        raise Failure("perf took no samples")
    return {work: cost * samples[work] / samples.total() for work in _WORK}
