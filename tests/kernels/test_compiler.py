import json
import os
import subprocess
import sys

PROGRAM = """
import json, sys, treepairs
distances = treepairs.pairwise([{"size": 0}, {"size": 1}, {"size": 5}])
print(json.dumps([distances.tolist(), "numba.np.arraymath" in sys.modules]))
"""


def test_a_later_process_loads_the_kernels_without_the_compiler(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment))

    (first, first_compiled), (later, later_compiled) = run(), run()

    assert later == first
    assert (first_compiled, later_compiled) == (True, False)
