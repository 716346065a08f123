"""The models that can be called, and what refusals taught about them."""

from tests.api.setting import USER
from tests.support.sessions import refusal


def test_candidates_list_each_model_s_levels(start, fake):
    fake.serve("/api/tags", {"models": [{"name": "novel:3b", "model": "novel:3b"}]})
    providers = {
        "local": fake.provider("ollama", "local", discover=True, api_key_env=None),
        "keyless": fake.provider("chat", type="mistral", api_key_env="UNSET_KEY"),
        "custom": fake.provider("chat", "custom", models={"mystery": {}}),
    }
    listing = start(providers=providers).bob.get("/api/models/candidates")
    found = {each["id"]: (each["effortLevels"], each["effortUnknown"]) for each in listing["models"]}
    assert len(found) == len(listing["models"])
    assert found["box/narrow"] == (["low", "medium"], False)
    assert found["box/plain"] == ([], False)
    assert found["messages/claude-opus-4-6"] == (["off", "low", "medium", "high", "max"], False)
    assert found["custom/mystery"][1] and "local/novel:3b" in found
    assert not any(name.startswith("keyless/") for name in found)
    assert [each["key_env"] for each in listing["providers"] if not each["usable"]] == [["UNSET_KEY"]]
    assert [each["id"] for each in listing["models"] if each["alias"] == "deep"] == ["box/deep"]


def test_a_model_s_detail_says_what_a_call_then_sends(ana, fake):
    for model in ("box/mapped", "box/plain", "messages/claude-opus-4-6", "gemini/gemini-3-pro-preview"):
        for outcome in ana.get("/api/models/detail", model=model)["levels"]:
            receipt = ana.call(model, effort=outcome["effort"])
            assert (outcome["applied"], outcome["status"]) == (receipt["applied"], receipt["status"])
            assert {path: fake.last.at(path) for path in outcome["sent"]} == outcome["sent"]
    assert "Did you mean 'box'" in refusal(ana.http.get("/api/models/detail?model=bax/deep"), 404)


def test_a_preview_is_the_layer_of_a_chat_that_is_not_made_yet(ana):
    assert ana.get("/api/models/preview")["standing"]["badge"] == "auto"
    assert ana.get("/api/models/preview", agent="coder")["standing"]["badge"] == "medium (agent)"
    ana.put(USER, effort="max")
    assert ana.get("/api/models/preview", model="box/narrow")["standing"]["badge"] == "max→medium (user)"
    assert ana.get("/api/sessions")["sessions"] == []


def test_a_lesson_is_listed_and_once_forgotten_the_level_is_tried_again(site, ana, bob, fake):
    def attempts():
        return [site.bob.call(model, effort="high")["attempts"] for model in ("box/one", "box/two")]

    fake.rules(levels=("low", "medium"))
    assert (attempts(), attempts()) == ([2, 2], [1, 1])
    (lesson,) = ana.get("/api/lessons", model="box/one")["lessons"]
    assert (lesson["word"], lesson["supported"], "high" in lesson["said"]) == ("high", ["low", "medium"], True)
    assert bob.get("/api/models/detail", model="box/one")["lessons"] == [lesson | {"said": None}]
    assert ana.http.delete(f"/api/lessons/{lesson['id']}").status_code == 204
    assert "no lesson" in refusal(ana.http.delete(f"/api/lessons/{lesson['id']}"), 404)
    assert attempts() == [2, 1]
    assert ana.http.delete("/api/lessons", params={"model": "box/two"}).status_code == 204
    site.restart()
    assert attempts() == [1, 2]
    assert site.ana.http.delete("/api/lessons").status_code == 204
    assert attempts() == [2, 2]
