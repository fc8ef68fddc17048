"""What the server counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("strop_requests", "Requests.", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "strop_request_seconds", "Time to the last byte.", ["route"], registry=registry, buckets=SECONDS
        )
        self.active = Gauge(
            "strop_active_requests", "API requests in progress or waiting.", registry=registry
        )
        self.answers = Counter("strop_answers", "Chat answers.", ["sharpening"], registry=registry)
        self.feedback = Counter("strop_feedback", "Feedback that was stored.", ["kind"], registry=registry)
        self.unlogged = Counter("strop_unlogged", "Answers that could not be stored.", registry=registry)
        self.champion = Gauge("strop_champion", "The version in use.", ["asset"], registry=registry)
