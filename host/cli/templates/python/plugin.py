"""Labels each worker with its team.

For an editor's sake: componentize-py --wit-path wit --world plugin bindings bindings
"""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports.call import Context, Refusal_Reject
from wit_world.imports.pod import Draft

LABEL = "metadata.labels[team]"
VARIABLE = "spec.containers[worker].env[TEAM]"
SCHEMA = {
    "type": "object",
    "properties": {"team": {"type": "string", "description": "The team that workers belong to."}},
    "required": ["team"],
    "additionalProperties": False,
}


class Setup(exports.Setup):
    def describe(self) -> str:
        return json.dumps({"name": "my-plugin", "version": "0.1.0", "settings": SCHEMA})

    def configure(self, settings: str) -> str:
        if "team" not in json.loads(settings):
            raise Err("settings: missing field `team`")
        return json.dumps({"write": [LABEL, VARIABLE]})


class Customize(exports.Customize):
    def customize(self, context: Context, pod: Draft) -> None:
        team: str = json.loads(context.settings())["team"]
        if json.loads(pod.get(LABEL) or "null") not in (None, team):
            raise Err(Refusal_Reject(f"the label team must be {team}"))
        pod.set(LABEL, json.dumps(team))
        if pod.get(VARIABLE) is None and not pod.requested(VARIABLE):
            # Kubernetes expands $(NAME) in a variable, unless the $ is doubled.
            pod.set(VARIABLE, json.dumps({"value": team.replace("$", "$$")}))
