"""The console, the logs and the terminal."""

import time

import pexpect
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import until

from mimtrain.rank.folding import MARK, Unfolder, fold


def test_lines_stay_whole_and_streams_apart(lab, launcher):
    lab.write(
        "train.py",
        """
        import os, sys
        rank = os.environ.get("RANK", "0")
        for _ in range(5000):
            print(rank * 900, rank * 900)
        print("error", rank, file=sys.stderr)
        """,
    )
    done = lab.run("train", ".", *launcher)
    ranks = "01" if launcher else "0"
    assert sorted(done.stdout.splitlines()) == [f"{r * 900} {r * 900}" for r in ranks for _ in range(5000)]
    assert all(f"error {rank}\n" in done.stderr for rank in ranks)
    assert "\x1b" not in done.stderr


def test_logs_are_byte_for_byte_and_the_console_can_be_narrowed(lab):
    lab.write("train.py", r"import os; os.write(1, os.environb[b'RANK'] + b'\xff\r50%\r\n\0end')")
    done = lab.run("train", ".", "-l", "spawn", "-G2", "--show-ranks", "0", text=False, input=b"")
    assert done.stdout == b"0\xff\r50%\r\n\0end"
    assert lab.run("logs", "--rank=1", text=False, input=b"").stdout == b"1\xff\r50%\r\n\0end"
    assert "no rank 2" in lab.refusal("logs", "--rank=2")


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"x" * 900, MARK + b"0 .YQ==\n"])), st.integers(1, 3000))
def test_folded_output_is_short_lines_that_read_back(parts, size):
    folded, unfolder = fold(b"".join(parts), "3"), Unfolder()
    assert all(len(line) < 1024 for line in folded.split(b"\n"))
    pieces = [unfolder.feed(folded[start : start + size]) for start in range(0, len(folded), size)]
    assert b"".join(pieces) == b"".join(parts)


def test_a_progress_bar_shows_before_its_line_ends(lab, launcher):
    lab.write("train.py", r"import time; print('\r10%', end=''); time.sleep(99)")
    front = lab.launch("train", ".", *launcher)
    until(lambda: lab.output("out").count("10%") == (2 if launcher else 1))
    front.terminate()
    front.wait(20)


def test_two_streams_that_end_in_one_place_keep_their_order(lab):
    lab.write("train.py", "import os\nfor line in range(2000): os.write(1 + line % 2, b'#%d\\n' % line)")
    merged = lab.call("sh", "-c", '"$0" -m mimtrain train . 2>&1', lab.python).stdout
    assert [word for word in merged.split() if word[0] == "#"] == [f"#{line}" for line in range(2000)]


def test_a_long_silence_gets_one_notice(lab):
    lab.write("train.py", "import time; time.sleep(2)")
    source = (
        "from mimtrain.supervise import stopping\nstopping.QUIET_NOTICE = 0.3\nassert mimtrain.train('.')[0]"
    )
    assert lab.api(source).stderr.count("no rank has written") == 1


@pytest.mark.parametrize("options", ["", "--max-restarts=1"])
def test_one_process_keeps_its_terminal(lab, options):
    lab.write(
        "train.py",
        """
        import os, sys, time, yaml
        print("terminal", sys.stdin.isatty(), sys.stdout.isatty(), os.get_terminal_size().columns)
        answer = input("name? ")
        breakpoint()
        print("pid", os.getpid(), ".")
        while not os.path.exists("finish"): time.sleep(0.05)
        """,
    )
    shell = pexpect.spawn("bash", ["--norc"], cwd=lab.folder, env=lab.env, dimensions=(24, 91))
    shell.sendline(f"{lab.python} -m mimtrain train . {options}")
    shell.expect("terminal True True 91")
    shell.expect(r"name\? ")
    shell.sendline("ada")
    shell.expect(r"\(Pdb\)")
    shell.sendline("answer.upper()")
    shell.expect("ADA")
    shell.sendline("continue")
    shell.expect(r"pid (\d+) \.")
    script = psutil.Process(int(shell.match[1]))
    shell.sendcontrol("z")
    shell.expect("Stopped")
    until(lambda: script.status() == "stopped")
    shell.sendline("fg; echo code $?")
    until(lambda: script.status() != "stopped")
    time.sleep(0.1)
    lab.write("finish")
    shell.expect("code 0")
    shell.close()
