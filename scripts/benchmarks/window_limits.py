"""The window's memory use, longest GUI thread stalls, and frame rates on a 512×512 field."""

import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from hnet_viewer.engine.panels.layouts import TABS
from hnet_viewer.engine.teaching.curriculum import list_builtin_lessons
from hnet_viewer.gui.controls.context_source import set_context_source
from scripts.benchmarks.window_features import FeatureBenchmarks, format_memory_use

_FULL_HISTORY_ITERATIONS = 3200


class LimitBenchmarks(FeatureBenchmarks):
    """Benchmarks of the worst case over many actions."""

    def report_stalls(self, name: str, actions: Iterable[tuple[str, Callable[[], object]]]) -> None:
        """Run the labeled `actions`, and print the three longest stalls."""
        stalls = [(1e3 * self.measure_response(action)[1], label) for label, action in actions]
        longest = ", ".join(f"{label} {ms:.0f} ms" for ms, label in sorted(stalls)[:-4:-1])
        print(f"{name}: {sum(ms > 50 for ms, _ in stalls)} of {len(stalls)} over 50 ms; {longest}")

    def report_memory(self, name: str) -> None:
        """Print the memory use now, and after the idle window has released its caches."""
        before = format_memory_use()
        self.controller.set_playback(False)
        self.run_event_loop(3)
        print(f"{name:<48}{before}, idle{format_memory_use()}", flush=True)

    def benchmark_first_visits(self) -> None:
        """Open every page and lesson step."""
        controller, lessons = self.controller, self.window.lessons

        def iter_steps() -> Iterable[tuple[str, Callable[[], object]]]:
            for key in list_builtin_lessons():
                yield f"{key} 1", partial(lessons.open_chapter, key)
                assert lessons.lesson is not None
                for index in range(1, len(lessons.lesson.steps)):
                    yield f"{key} {index + 1}", partial(lessons.go_to_step, index)

        self.report_memory("memory on the opening scene")
        pages = [(tab, page) for tab, tab_pages in TABS.items() for page in tab_pages]
        self.report_stalls(
            "pages", ((" ".join(page), partial(controller.show_tab, *page)) for page in pages)
        )
        self.report_stalls("lesson steps", iter_steps())
        lessons.close_lesson()
        self.report_memory("memory after every page and lesson")

    def benchmark_full_history(self) -> None:
        """Fill the timeline of a 512×512 field, and rewind it."""
        self.reset_workspace("context")
        set_context_source(self.controller, "image")
        for target in (_FULL_HISTORY_ITERATIONS, _FULL_HISTORY_ITERATIONS - 130):
            self.controller.set_playback(False, target)
            self.wait_until_idle()
        self.report_memory("memory with a full context history")


def main() -> None:
    """Run the benchmarks. The first visits come first, because they need empty caches."""
    benchmarks = LimitBenchmarks()
    benchmarks.benchmark_first_visits()
    benchmarks.benchmark_full_history()
    benchmarks.benchmark_context("image")
    with tempfile.TemporaryDirectory() as directory:
        benchmarks.benchmark_long_lesson(Path(directory))
    benchmarks.reset_workspace("experiments", "papers")
    benchmarks.select_option("experiment", "invariance")
    benchmarks.report_duration(
        "experiment: invariance", partial(benchmarks.click_button, "run_experiment")
    )
    benchmarks.window.shut_down()
