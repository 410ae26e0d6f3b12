"""A host that drops out between its health check and its drift plan."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from ansible.errors import AnsibleConnectionFailure
from ansible_collections.accel.fleet.plugins.action.accel_health import ActionModule
from ansible_collections.accel.fleet.plugins.plugin_utils._base import scratch
from ansible_collections.accel.fleet.plugins.plugin_utils._base.ledger import Ledger


def test_it_is_unreachable_and_not_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "constants", SimpleNamespace(DEFAULT_LOCAL_TMP=str(tmp_path)))
    action = ActionModule(Mock(args={"drift": True}, async_val=0), Mock(), Mock(), Mock(), Mock())
    action.run_module = lambda name, arguments: {"findings": [], "counts": {"bus": 8}}
    action._shared_loader_obj = Mock()
    action._shared_loader_obj.action_loader.get().run.side_effect = AnsibleConnectionFailure("No route to host")
    with pytest.raises(AnsibleConnectionFailure, match="No route"):
        action.run(task_vars={"inventory_hostname": "a"})
    assert Ledger().read("health", "a") == {"unreachable": True, "error": "No route to host"}
