"""`python -m scripts.benchmarks [--avx2] [TOPIC ...]` runs the benchmarks; all by default."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

# Each library reads its own environment variable on import.
AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
if "--avx2" in sys.argv:
    sys.argv.remove("--avx2")
    os.environ.update(AVX2_ENVIRONMENT)

topics = sys.argv[1:] or sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "timing"
)
if len(topics) == 1:
    print(f"# {topics[0]}", flush=True)
    import_module(f"scripts.benchmarks.{topics[0]}").main()
else:
    # One process per topic, so that its thread pools and memory do not affect the next.
    for topic in topics:
        subprocess.run([sys.executable, "-m", "scripts.benchmarks", topic], check=True)
