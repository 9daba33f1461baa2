// The pages and fields of the Collect view, and the request that their values make.

/**
 * A field's name is that of its option. One of kind `lines` gives the option once for each line.
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} help
 * @property {"text" | "lines" | "flag"} [kind]
 * @property {string} [placeholder] The default, where there is one.
 * @property {string[]} [choices] The first is the default.
 * @property {"events" | "cgroups"} [suggest]
 * @property {string[]} [targets] The kinds of target that it applies to, if not all.
 * @property {string} [needs] The option that the measurement must take, if not its own.
 */
/** @typedef {Record<string, string>} Values By the name of the field, with `kind` of target and `measurement`. */
/**
 * @typedef {object} Choices
 * @property {string} default
 * @property {{name: string, description: string, details: string, available: boolean, options: string[]}[]} measurements
 * @property {[string, string][]} events
 * @property {string[]} cgroups
 * @property {string} directory
 */

export const TARGETS = { program: "Launch a program", pids: "Attach to processes", host: "The whole host" };
const SPEC = "PERIOD[,VARIATION[,EVENT]], such as 1ms, 99Hz,10% or 500000,5%,cycles";
const [PROGRAM, HOST] = [["program"], ["host"]];

/** @type {Record<string, Field[]>} */
export const PAGES = {
  Target: [
    {
      name: "program",
      label: "Program",
      help: "With its arguments, quoted as in a shell. Its descendants are measured too.",
      targets: PROGRAM,
    },
    { name: "pids", label: "PIDs", help: "With all their threads and descendants.", targets: ["pids"] },
    {
      name: "cgroup",
      label: "Cgroups",
      help: "One to a line, each with all below it.",
      placeholder: "all",
      kind: "lines",
      suggest: "cgroups",
      targets: HOST,
    },
    {
      name: "exclude-cgroup",
      label: "Leave out cgroups",
      help: "One to a line.",
      placeholder: "none",
      kind: "lines",
      suggest: "cgroups",
      targets: HOST,
    },
    { name: "unit", label: "Unit", help: "Only the cgroup of this systemd unit.", targets: HOST },
    { name: "container", label: "Container", help: "Only the container whose ID starts with this.", targets: HOST },
    { name: "pod", label: "Pod", help: "Only this Kubernetes pod: [NAMESPACE/]NAME.", targets: HOST },
    { name: "host", label: "While running", help: "A program, whose end ends the run.", targets: HOST },
    {
      name: "duration",
      label: "Duration",
      help: "Such as 30, 500ms or 5m. The target then runs on.",
      placeholder: "until it ends, or Stop",
    },
    {
      name: "kill",
      label: "Kill at the end",
      help: "End the program when the run ends.",
      kind: "flag",
      targets: PROGRAM,
    },
    {
      name: "repeat",
      label: "Runs",
      help: "Run it several times, for a mean and its spread.",
      placeholder: "1",
      targets: PROGRAM,
    },
    {
      name: "user",
      label: "User",
      help: "Who runs the program.",
      placeholder: "whoever started the GUI",
      targets: PROGRAM,
    },
  ],
  Measurement: [
    {
      name: "metrics",
      label: "Also count",
      help: "Events to count exactly, one to a line.",
      placeholder: "none",
      kind: "lines",
      suggest: "events",
    },
    {
      name: "function",
      label: "Functions",
      help: "The functions to probe: globs, one to a line.",
      placeholder: "all",
      kind: "lines",
    },
    {
      name: "syscall",
      label: "System calls",
      help: "The system calls to time: globs, one to a line.",
      placeholder: "none",
      kind: "lines",
    },
    {
      name: "module-include",
      label: "Modules",
      help: "The modules to probe: globs, one to a line.",
      placeholder: "the main executable",
      kind: "lines",
      needs: "function",
    },
    {
      name: "module-exclude",
      label: "Leave out modules",
      help: "Globs, one to a line.",
      placeholder: "none",
      kind: "lines",
      needs: "function",
    },
  ],
  Sampling: [
    {
      name: "sampling-spec",
      label: "Sampling spec",
      help: `${SPEC}. One to a line.`,
      placeholder: "the measurement's own",
      kind: "lines",
    },
    {
      name: "unwind",
      label: "Stacks",
      help: "auto walks them in the kernel, copy in Caliper, and fp by frame pointers.",
      choices: ["auto", "copy", "fp"],
    },
    {
      name: "no-runtimes",
      label: "No runtime frames",
      help: "Reads no Python, Java, JavaScript, Ruby or PHP frames.",
      needs: "unwind",
      kind: "flag",
    },
    { name: "min-wait", label: "Shortest wait", help: "Shorter ones are not recorded.", placeholder: "none" },
    { name: "max-slowdown", label: "Most slowdown", help: "Of the target, by the probes; or none.", placeholder: "5%" },
    { name: "switch-interval", label: "Switch interval", help: "How many seconds each phase lasts.", placeholder: "1" },
    { name: "fprof-sampling-spec", label: "fprof phase", help: SPEC, placeholder: "its own" },
    { name: "dcache-sampling-spec", label: "dcache phase", help: SPEC, placeholder: "its own" },
    {
      name: "cstack-sampling-spec",
      label: "cstack phase",
      help: SPEC,
      placeholder: "its own",
      targets: ["program", "pids"],
    },
  ],
  Processes: [
    {
      name: "process",
      label: "Processes",
      help: "root, root-forks or [(OPTION,...)]PATTERN, such as cc1:ld or (ignore)sed. One to a line; the last that matches decides.",
      placeholder: "all",
      kind: "lines",
    },
    {
      name: "thread-include",
      label: "Threads",
      help: "Globs of their names, one to a line.",
      placeholder: "all",
      kind: "lines",
    },
  ],
  Output: [
    {
      name: "database",
      label: "Database",
      help: "Its name in the databases folder. The last one of that name becomes NAME.old.",
      placeholder: "the measurement's name",
    },
    { name: "label", label: "Labels", help: "KEY=VALUE, one to a line.", placeholder: "none", kind: "lines" },
    { name: "record-args", label: "Store arguments", help: "Of every process. They may hold secrets.", kind: "flag" },
  ],
};

/** @param {Field} field */
function isOption({ name }) {
  return !(name in TARGETS) && name !== "database";
}

/**
 * @param {Field} field
 * @param {Values} values
 * @param {Choices} choices
 */
export function applies(field, values, { measurements }) {
  const options = measurements.find((known) => known.name === values.measurement)?.options ?? [];
  return (
    (field.targets?.includes(values.kind) ?? true) && (!isOption(field) || options.includes(field.needs ?? field.name))
  );
}

/**
 * The body of `check` and `run`.
 * @param {Values} values
 * @param {Choices} choices
 */
export function request(values, choices) {
  const fields = Object.values(PAGES)
    .flat()
    .filter((field) => isOption(field) && applies(field, values, choices));
  const lines = (/** @type {Field} */ { name }) =>
    (values[name] ?? "")
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  return {
    measurement: values.measurement,
    target: { [values.kind]: values[values.kind] ?? "" },
    database: values.database?.trim() || null,
    options: Object.fromEntries(
      fields.filter((field) => lines(field).length > 0).map((field) => [field.name, lines(field)]),
    ),
  };
}
