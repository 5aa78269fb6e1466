"""The examples and the exit codes that end each `--help`."""

from __future__ import annotations

# For each command: what its status 0 and its status 1 mean, and examples with what they do.
EPILOGS = {
    "": (
        "all is well",
        "there is a problem, or what was asked for is missing",
        {
            "doctor": "will my packages use the GPU, and if not, what fixes that?",
            "explain - < log.txt": "what does this error mean here?",
            "run train.py": "give one program a working CUDA",
        },
    ),
    "show": (
        "the report was printed",
        "a component that was named is missing, or a setting is wrong",
        {"show": "all that is found", "show nvrtc cublas --json": "two components, as JSON"},
    ),
    "explain": (
        "it is found or has all that it needs; for an error, this machine does not show it",
        "it is missing or lacks something; for an error, this machine shows it",
        {
            "explain nvrtc": "why this copy of a library?",
            "explain torch": "what does a package need, and get?",
            "explain - < log.txt": "the errors in a log, held against this machine",
            "explain 803": "one of CUDA's errors",
            "explain dist/NAME.whl": "does a wheel declare what it links to?",
        },
    ),
    "which": (
        "the path was printed",
        "the component is missing",
        {"which nvcc": "a program", "which cudart --kind headers": "a directory to include"},
    ),
    "doctor": (
        "there is no problem",
        "there is a problem, or with --strict a warning",
        {
            "doctor": "every package that uses CUDA",
            "doctor torch": "one package",
            "doctor --fix": "ask, and carry the plan out",
            "doctor --deep": "also compute on the GPU with each framework",
            "doctor --strict --gpu T4,H100 --driver 570": "in CI, for other machines",
            "doctor --lock uv.lock --gpu 'B200, 580'": "before anything is installed",
            "doctor --ignore 'kernels:*'": "without some findings",
            "doctor --markdown": "for a bug report, without private names",
        },
    ),
    "diff": (
        "nothing differs",
        "something differs",
        {"diff good.json bad.json": "it works on one machine, so why not on the other?"},
    ),
    "env": (
        "the variables were printed",
        "there is no toolkit to point to, or its tree cannot be built",
        {"env": 'print them; eval "$(...)" sets them', "env --shell fish": "for another shell"},
    ),
    "run": (
        "the program has succeeded; any other status of the program is passed on too",
        "the program has failed",
        {
            "run train.py --epochs 3": "a script",
            "run -m pytest": "a module",
            "run ./a.out": "any other program",
        },
    ),
    "enable": (
        "the environment is enabled",
        "it cannot be",
        {"enable": "for this environment, until `disable`"},
    ),
    "disable": (
        "the environment is not enabled any more",
        "the start-up files cannot be removed",
        {"disable": "remove what `enable` has written"},
    ),
}


def format_epilog(command: str) -> str:
    """Return the end of a command's help, or for "" that of the whole program's."""
    success, failure, examples = EPILOGS[command]
    width = max(map(len, examples))
    lines = [f"  cuda-pathfinder {call:{width}}  # {purpose}" for call, purpose in examples.items()]
    codes = [f"  0  {success}", f"  1  {failure}", "  2  the call is wrong"]
    return "\n".join(["examples:", *lines, "", "exit codes:", *codes])
