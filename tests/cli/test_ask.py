import signal

import pytest

from tests.support.command import Command
from tests.support.fakes import Gate, Reply, Usage
from tests.support.fakes.server import NOWHERE
from tests.support.models import audit, config_for, enforce_rules, every_upstream, known, unknown


@pytest.fixture
def ponder(fake, tmp_path):
    enforce_rules(fake)
    return Command(tmp_path).configure(config_for(fake, model=known("chat")))


def test_the_answer_alone_goes_to_standard_output(fake, ponder):
    fake.play(Reply("It is four.", "Two and two.", usage=Usage(output=412, thinking=400)))
    result = ponder("ask", "-e", "medium", "What is", "2+2?")
    assert result.stdout == "It is four.\n"
    assert result.stderr.startswith("Two and two.\nmedium→low (message)  ↓ 412 (400 🧠)")
    assert fake.last.body["messages"] == [{"role": "user", "content": "What is 2+2?"}]


@every_upstream
def test_every_upstream_is_reached_and_the_receipt_says_what_it_got(fake, ponder, upstream):
    fake.play(Reply("Four.", "Two and two."))
    reply = ponder.json("ask", "-m", known(upstream), "-e", "high", "2+2?")
    assert (reply["answer"], reply["thinking"]) == ("Four.", "Two and two.")
    audit(reply["receipt"], fake.requests)


def test_a_piped_prompt_is_read_and_auto_is_the_default(fake, ponder):
    receipt = ponder.json("ask", "Sum up:", "-", stdin="\ufeffnaïve text\r\n".encode())["receipt"]
    assert fake.last.body["messages"][0]["content"] == "Sum up: \n\nnaïve text"
    assert receipt["requested"] == "auto"


def test_a_refusal_is_repaired_listed_and_can_be_forgotten(fake, ponder):
    model = unknown("box")
    fake.rules(levels=("low", "medium"))
    assert [ponder.json("ask", "-m", model, "-e", "max", "Hi")["receipt"]["attempts"] for _ in range(2)] == [2, 1]
    assert [(lesson["model"], lesson["supported"]) for lesson in ponder.json("models", "--learned")] == [
        (model, ["low", "medium"])
    ]
    ponder("models", "--forget", model)
    assert ponder.json("explain", "-m", model, "-e", "max")["applied"] == "max"


def test_a_model_s_escapes_do_not_reach_the_terminal(fake, ponder):
    fake.play(Reply("a\x1b]0;title\x07b\x1b[2J", "c\x1b[31m"))
    result = ponder("ask", "Hi")
    assert "\x1b" not in result.stdout + result.stderr


def test_a_broken_reply_keeps_its_text_and_fails(fake, ponder):
    fake.play(Reply("The start and more", fault="die"))
    result = ponder("ask", "Hi", status=1)
    assert result.stdout.startswith("The")
    assert "broke off" in result.stderr


def test_an_interrupt_ends_the_call_quietly(fake, ponder):
    gate = Gate()
    fake.play(Reply("The start and more", gate=gate))
    with ponder.start("ask", "Hi") as process:
        assert process.stdout.read(3) == b"The"
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130


def test_a_reader_that_leaves_ends_the_call_quietly(fake, ponder):
    gate = Gate()
    fake.play(Reply("The start and more", gate=gate))
    with ponder.start("ask", "Hi") as process:
        process.stdout.read(3)
        process.stdout.close()
        gate.open()
        assert b"Error" not in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (("ask", "-e", "hgih", "Hi"), 2, ("--effort", "'hgih'", "Did you mean 'high'?", "xhigh")),
        (("ask", "-m", "antropic/claude-opus-4-6", "Hi"), 1, ("'antropic'", "Did you mean 'anthropic'?")),
        (("ask", "-m", "anthropic/claude-opus-4-6", "Hi"), 1, ("ANTHROPIC_API_KEY",)),
        (("ask", "-m", "ollama/qwen3.8", "Hi"), 1, (NOWHERE.removeprefix("http://"), "nothing listens")),
        (("ask", "Hi"), 2, ("No model is named",)),
        (("ask", "-m", "ollama/qwen3.8"), 2, ("The prompt is empty",)),
        (("ask", "--efort", "low", "Hi"), 2, ("--efort", "--effort")),
        (("ask", "--config", "absent.yaml", "Hi"), 2, ("absent.yaml",)),
        (("aks",), 2, ("Did you mean 'ask'?",)),
    ],
)
def test_bad_input_is_named_with_its_fix(tmp_path, arguments, status, said):
    result = Command(tmp_path)(*arguments, status=status)
    assert [part for part in said if part not in result.stderr] == [], result.stderr
    assert not result.stdout
