from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MISSIONS = ROOT / "pomdp_rl/envs/minecraft/missions"
MALMO = ROOT.parent / "shared/malmo"

needs_malmo_files = pytest.mark.skipif(not MALMO.is_dir(), reason="needs Malmo's own files")
