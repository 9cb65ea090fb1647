import dagster as dg

from corpus_assets.cli.run_log import shortened


def test_a_real_run_that_fails_is_cut_to_its_messages(capfd):
    @dg.op
    def work(context):
        context.log.info("Building news - and more.")
        raise dg.Failure("a.jsonl, line 2: not JSON.\nb.jsonl, line 1: not JSON.")

    @dg.job
    def update():
        work()

    run = update.execute_in_process(raise_on_error=False).run_id[:8]
    lines = capfd.readouterr().err.splitlines(keepends=True)
    crash = ["Traceback (most recent call last):\n", '  File "daemon.py"\n', "\n", "MemoryError\n"]
    started, failed, *rest = shortened(lines + crash)
    assert started.endswith(f" Run {run}: Building news - and more.\n") and failed.endswith(f" Run {run} failed.\n")
    assert rest == ["a.jsonl, line 2: not JSON.\n", "b.jsonl, line 1: not JSON.\n", *crash]
