import json
import os
import subprocess
import sys

import pytest

NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
MOUNT = 'mount -t tmpfs -o size=100m,mode=700 tmpfs "$STROP_HOME"'


def test_a_full_disk_leaves_the_champion_whole_and_acknowledges_nothing_partial(tmp_path, request):
    options = {"env": os.environ | {"STROP_HOME": str(tmp_path)}, "capture_output": True, "text": True}
    if subprocess.run([*NAMESPACE, MOUNT], **options).returncode:
        pytest.skip("a small disk needs user namespaces that may mount a tmpfs")
    script = f'{MOUNT} && exec "$0" -m tests.operations.full_disk'
    result = subprocess.run([*NAMESPACE, script, sys.executable], cwd=request.config.rootpath, **options)

    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert found["prompts"] == found["pairs"] == found["acknowledged"] > 0
    assert (found["champion"], found["added_after"]) == ("whole", 20)
    saving, promoting, diagnosis = found["errors"]
    assert "No space left" in saving
    assert "strop doctor" in promoting
    assert "MB free. Make room" in diagnosis
