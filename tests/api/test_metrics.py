from prometheus_client.parser import text_string_to_metric_families

from tests.support.fakes import Raw, Reply, Usage


def scraped(user):
    """Each sample's value, by its name and the values of its labels in the order of their names."""
    response = user.http.get("/metrics").raise_for_status()
    samples = (sample for family in text_string_to_metric_families(response.text) for sample in family.samples)
    return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples}


def test_calls_are_counted_and_timed_by_model_level_source_and_repair(ana, fake):
    fake.rules("novel", levels=("low", "medium"))
    fake.always(Reply("A.", "B.", usage=Usage(5, 30, 20)))
    ana.call("coder", session="private")
    ana.call("coder")
    ana.call("box/novel", effort="high")
    fake.play(Raw(b"", 500))
    ana.send("coder")
    samples = scraped(ana)
    assert {
        ("ponder_calls_total", "medium", "box/mapped", "ok", "agent"): 2,
        ("ponder_calls_total", "medium", "box/mapped", "error", "agent"): 1,
        ("ponder_calls_total", "medium", "box/novel", "ok", "message"): 1,
        ("ponder_repairs_total", "box/novel", "level"): 1,
        ("ponder_tokens_total", "thinking", "medium", "box/mapped"): 40,
        ("ponder_call_seconds_count", "medium", "box/mapped"): 3,
        ("ponder_database_up",): 1,
    }.items() <= samples.items()
    assert not {"ana", "private"} & {label for name in samples for label in name}


def test_clients_cannot_grow_the_labels_without_bound(ana, fake, monkeypatch):
    monkeypatch.setattr("ponder.server.metrics.MOST_MODELS", 3)
    fake.play(Raw(b"", 404))
    names = ["box/missing", 'box/a"b\\c', "box/" + "x" * 400, "box/" + "x" * 401, *(f"box/m{n}" for n in range(20))]
    for name in names:
        ana.send(name, effort="low")
    samples = scraped(ana)
    calls = {name[2]: value for name, value in samples.items() if name[0] == "ponder_calls_total" and "ok" in name}
    assert calls == {'box/a"b\\c': 1, "box/" + "x" * 116: 2, "other": 20}
    assert samples["ponder_calls_total", "low", "other", "error", "message"] == 1
