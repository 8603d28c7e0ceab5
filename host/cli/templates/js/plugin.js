// Labels each worker with its team.
// For an editor's sake: jco guest-types wit --world-name plugin --out-dir bindings

const LABEL = "metadata.labels[team]";
const VARIABLE = "spec.containers[worker].env[TEAM]";
const SCHEMA = {
  type: "object",
  properties: { team: { type: "string", description: "The team that workers belong to." } },
  required: ["team"],
  additionalProperties: false,
};

/**
 * What is thrown with a `payload` becomes the function's error result.
 * @param {unknown} payload
 */
const errorResult = (payload) => Object.assign(new Error(), { payload });

/** @type {typeof import("hodei:provider/setup@0.1.0")} */
export const setup = {
  describe: () => JSON.stringify({ name: "my-plugin", version: "0.1.0", settings: SCHEMA }),

  configure(settings) {
    if (!("team" in JSON.parse(settings))) throw errorResult("settings: missing field `team`");
    return JSON.stringify({ write: [LABEL, VARIABLE] });
  },
};

/** @type {typeof import("hodei:provider/customize@0.1.0")} */
export const customize = {
  customize(context, pod) {
    /** @type {string} */
    const team = JSON.parse(context.settings()).team;
    if (![null, team].includes(JSON.parse(pod.get(LABEL) ?? "null"))) {
      throw errorResult({ tag: "reject", val: `the label team must be ${team}` });
    }
    pod.set(LABEL, JSON.stringify(team));
    if (pod.get(VARIABLE) === undefined && !pod.requested(VARIABLE)) {
      // Kubernetes expands $(NAME) in a variable, unless the $ is doubled.
      pod.set(VARIABLE, JSON.stringify({ value: team.split("$").join("$$") }));
    }
  },
};
