"""The small call in each version and binding, and over HTTP/2 and TLS."""

from collections.abc import Iterator

from ..harness import dialects, loads
from ..harness.certificates import Certificates
from ..harness.client import reconnect
from ..harness.loads import Load
from ..harness.measure import Case, measure, medians, steady, steady_over_h2, through_gateway
from ..harness.proxies import Gateway
from ..harness.report import Table, costs
from ..harness.rig import Rig


def run(rig: Rig) -> Iterator[Table]:
    small, certificates = loads.small(), Certificates(rig)
    request = small.request.showing(rig.issuer.bearer())
    plain = Gateway(rig, small.agent(rig))
    secure = Gateway(rig, small.agent(rig), certificates.listen(), certificates.client())
    first = {"JSON-RPC 1.0, HTTP/1.1": steady(rig, plain, request)}
    over_h2 = {
        "JSON-RPC 1.0, HTTP/2": steady_over_h2(rig, plain, request),
        "gRPC 1.0": _grpc(rig, dialects.grpc("1.0")),
        "gRPC 0.3": _grpc(rig, dialects.grpc("0.3")),
    }
    others = {
        "REST 1.0": through_gateway(rig, dialects.rest()),
        "JSON-RPC 0.3": through_gateway(rig, dialects.in_0_3(small)),
        "REST 0.3": through_gateway(rig, dialects.rest_0_3()),
        "JSON-RPC 0.1": through_gateway(rig, dialects.json_rpc_0_1()),
    }
    over_tls = {
        "JSON-RPC 1.0, HTTP/1.1, TLS": steady(rig, secure, request),
        "JSON-RPC 1.0, HTTP/2, TLS": steady_over_h2(rig, secure, request),
        "A full TLS handshake for each call, one at a time": lambda: measure(
            secure, lambda: reconnect(secure, request, rig.seconds)
        ),
    }
    samples = medians(rig, first | others | over_h2 | over_tls)
    yield costs("Versions and bindings", "Small call", samples)
    yield costs("gRPC against JSON-RPC over HTTP/2", "Small call", {name: samples[name] for name in over_h2})


def _grpc(rig: Rig, load: Load) -> Case:
    agent = load.agent(rig)
    gateway = Gateway(rig, agent, {"agents": {"invoices": {"grpc_url": f"http://127.0.0.1:{agent.grpc_port}"}}})
    return steady_over_h2(rig, gateway, load.request.showing(rig.issuer.bearer()))
