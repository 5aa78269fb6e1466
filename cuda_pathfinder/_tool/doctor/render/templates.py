"""The sentence for each kind of finding and of note.

A template may name the finding's facts, and its `package`, `subject`, `library`, `path` and
`variable`. It says what is wrong and why first, and leaves another program's output for last.
"""

from cuda_pathfinder._explain.sentences import CONFLICTS
from cuda_pathfinder._tool.sentences import REFUSALS

FINDINGS = {
    "settings.wrong": "{error}",
    "release.chosen": "CUDA {cuda}: {reason}",
    "release.unknown": "CUDA of unknown release: {reason}",
    "release.none": "No CUDA toolkit library was found",
    # What a package is built for, and what it requires
    "requirements.other-major-than-torch": (
        "{package} is built for CUDA {major}, but the installed torch is for CUDA {torch_major}"
    ),
    "requirements.overlapping-builds": "{builds} are installed over each other",
    "requirements.other-major": (
        "{package} is built for CUDA {major}, but this environment has CUDA {main}"
    ),
    "requirements.other-compiler": "{package} is built for CUDA {major}, but {compiler} is not",
    "requirements.absent": "{package} needs {libraries}, but no copy is installed",
    "requirements.absent-in-major": (
        "{package} needs {libraries} of CUDA {major}, but no copy is installed"
    ),
    "requirements.other-version": "{needed_by} needs {requirement}, but {found} is installed",
    "requirements.not-installed": "{needed_by} needs {requirement}, which is not installed",
    "cpu-build.cpu": "{package} is a build for the CPU, but this machine has a GPU",
    "cpu-build.no-plugin": "{package} has no CUDA plugin, but this machine has a GPU",
    "cpu-build.extension": "{package} is a build for the CPU, but torch is for CUDA {cuda}",
    "torch-build.other": "{package} is built for another torch than the installed {torch}",
    "torch-build.pinned": "{package} is built for torch {pin}, but torch {torch} is installed",
    # GPU code
    "kernels.cubin": "{package} has a cubin for {gpu}: {code}",
    "kernels.ptx": (
        "{package} has PTX for {gpu}, which the driver compiles at the first start: {code}"
    ),
    "kernels.doubtful": "{package} may or may not run on {gpu}: it has {code}",
    "kernels.unreadable": "{package} may or may not run on {gpu}: {files} cannot be read",
    "kernels.none": (
        '{package} has no code for {gpu}, so it fails with "no kernel image is available". '
        "It has {codes:,}"
    ),
    "kernels.old-driver": (
        "{package} has only PTX of CUDA {release} for {gpu}, which a driver for CUDA {driver} "
        "cannot compile. That needs {newer_driver}"
    ),
    "kernels.old-driver-for-major": (
        "{package} is built for CUDA {major}, which needs {newer_driver}"
    ),
    "kernels.unfit-driver-and-gpu": (
        "{package} is built for CUDA {major}, which does not suit the driver or some of the GPUs"
    ),
    "kernels.dropped": "{package} gets {copy}, which has no code for {gpus}",
    "kernels.old-nvvm": "{package} gets {copy}, which does not compile for {gpus}",
    # The libraries that a package needs
    "needs.met": "{package} gets the libraries that it needs",
    "needs.missing": "{package} needs {libraries}, but no usable copy is installed",
    "needs.uncached": "{package} needs {libraries}, which ld.so.cache lacks",
    "needs.unseen": "{package} cannot see {libraries}, although a usable copy is installed",
    "needs.wrong-copy": "{package} needs {libraries}, but gets the wrong copy",
    "needs.other-finder": (
        "{package} gets {copy} from NVIDIA's cuda.pathfinder, although only CUDA {major} suits "
        "this driver and GPU"
    ),
    "needs.not-cuda": (
        "{subject} is not a CUDA library, so only packages that use CUDA were checked"
    ),
    "needs.unknown": (
        "The loader does not find {libraries}, but {package} may load that by itself. Only a run "
        "can tell"
    ),
    "needs.named-met": "A program that asks the loader for {library} gets it",
    "needs.named-missing": "{asker} asks the loader for {library}, which is not installed",
    "needs.named-by-path": "{asker} opens {path}, which does not exist",
    "needs.named-unseen": (
        "{asker} asks the loader for {library}, which it does not find, although {copy} is "
        "installed"
    ),
    "needs.named-wrong-copy": "{asker} asks the loader for {library}, and gets the wrong copy",
    "build.missing": "The build needs {subject}, which is not installed",
    "build.unseen": "The build cannot see {subject}, although {found} is installed",
    "hidden.user-site": (
        "{package} in the user site, {path}, hides this environment's own {subject} {own}"
    ),
    "hidden.python-path": (
        "{package} in {path}, on PYTHONPATH, hides this environment's own {subject} {own}"
    ),
    "loader-path.unseen": "{package} cannot see {libraries}, although a usable copy is installed",
    "loader-path.wrong-copy": "{package} needs {libraries}, but gets the wrong copy",
    "opens.absent": "{package} may open {libraries}, but no copy is installed",
    "links.absent": "{asker} needs {library}, which the loader does not find",
    "links.too-old": "{asker} needs a newer {library} than the loader gives it",
    "binary.none": "{package} has no binary for torch's CUDA {cuda} ({library})",
    "binary.unknown-override": (
        "{package} has no kernels, because {variable}='{value}' names none of its binaries "
        "({choices:,})"
    ),
    "binary.unloadable-override": (
        "{package} has no kernels, because {variable}='{value}' names a binary that needs "
        "{library}, but torch is for CUDA {cuda}"
    ),
    # Files, variables and the loader's cache
    "file.broken": "{path} cannot be used: {fault}",
    "mixed-majors.conflict": "{conflict}",
    "headers-major.conflict": "{conflict}",
    "linker-too-old.conflict": "{conflict}",
    "against-setting.conflict": "{conflict}",
    "split-family.apart": "{copy} and {other} belong together, but are in two directories",
    "split-family.stray-part": "{whole} would get its part {path} from another build",
    "split-family.loaded": (
        "The loaded parts of cuDNN come from different directories: {directories}"
    ),
    "stale-variable.gone": "{variable} is '{path}', which does not exist",
    "stale-variable.list": "{variable} is '{path}', but build tools read it as one directory",
    "stale-variable.empty": "{variable} is '{path}', which holds no CUDA",
    "shadowed-variable.other": (
        "{variable} is '{path}', but Python gets {used}, so build tools use another CUDA"
    ),
    "stale-cache.lacks": "ld.so.cache is stale: it lacks {path}, whose directory is in ld.so.conf",
    "stale-cache.gone": "ld.so.cache is stale: it lists {path}, which is gone",
    "wheels.one-whole": "The files of 1 CUDA wheel match their RECORD",
    "wheels.whole": "The files of {count} CUDA wheels match their RECORD",
    "wheel.damaged": "{package} is damaged: {path} {damage}",
    "wheel.no-record": "{subject} has no RECORD to check its files against",
    "wheel.half-installed": "{package} in {path} is half installed: it has no readable RECORD",
    "wheel.overwritten": "{winner} has overwritten {path} of {package}",
    # The driver
    "driver.missing": "No driver was found, so nothing can run on a GPU",
    "driver.unknown": (
        "Driver {branch} is newer than our tables, which date from {date}. It runs CUDA {newest} "
        "and older, but whether it runs a later release is unknown. Run `nvidia-smi` on that "
        "machine to find out"
    ),
    "gpu.unknown": "{reason}",
    "driver.supports": "{driver} supports CUDA {supports}",
    "driver-too-old.major": (
        "{driver} supports CUDA {supports}, but the process uses CUDA {major} ({reason})"
    ),
    "driver-older-than-compiler.ptx": (
        "{driver} supports CUDA {supports}, so it cannot compile PTX from {copy}. Cubins still run"
    ),
    "stub-driver.found": (
        "{path} ({origin}) is not a usable driver: {reason}. "
        "Programs that get it fail with error 34"
    ),
    "wrong-driver.found": "{path} ({origin}) is not a usable driver: {reason}",
    "gpu.starts": "cuInit works, with {gpus}",
    "gpu.does-not-start": "The driver {path} ({origin}) does not start: {error}",
    "gpu.needs-newer-driver": "{gpu} needs driver {branch} or newer",
    "gpu.needs-older-driver": "The last driver for {gpu} is {branch}",
    # An image on other nodes, and a lock file
    "stub-driver.in-image": (
        "{path} ({origin}) is a stub, which is only for linking, and would hide the node's driver. "
        "Programs that get it fail with error 34"
    ),
    "wrong-driver.in-image": "{path} ({origin}) would hide the node's driver, and {fault}",
    "wrong-driver.older": (
        "{copy} ({origin}) would hide the node's driver {driver}, and is older. "
        "Programs that get it fail with error 803"
    ),
    "wrong-driver.refused": (
        "{copy} ({origin}) is newer than the node's driver {driver}, and only data-centre GPUs "
        "accept such a compat driver. Programs that get it fail with error 804"
    ),
    "image-driver.counts": (
        "The compat driver {copy} ({origin}) is used instead of the node's own driver"
    ),
    "image-driver.unknown": (
        "{copy} ({origin}) would hide the node's driver. Whether it works there is not known: it "
        "must be the same version, or a newer one on a data-centre GPU"
    ),
    "processor.other": "This Python and its packages are for {own}, but the node is {processor}",
    "no-packages.found": "No package here is known to use CUDA, so none was checked",
    "lock.choice": "The lock was judged for Linux on {processor} and Python {python}",
    "lock.limits": (
        "It was judged by names and versions. Only the installed files can tell which GPUs each "
        "package has code for, whether it finds its libraries, and which other packages use CUDA"
    ),
    "lock.other-python": (
        "The lock is for Python {wanted}, so its packages for Python {python} may be the wrong "
        "ones. Name a Python that suits it with --python"
    ),
    "lock.other-platform": "The lock was not made for this Python on Linux and {processor}",
    "lock.open-options": (
        "The answer depends on extras or groups that change the CUDA packages: {options:,}. To "
        "judge one, export the lock with it, as in `uv export --extra NAME`"
    ),
    "lock.unpinned": (
        "These were not checked, because the lock has no single version for them: {names:,}"
    ),
    "lock.unknown-cuda": (
        "The lock does not tell which CUDA {package} is built for, so it was not judged"
    ),
    "lock.needs-toolkit": (
        "{package} needs {libraries}, which the lock lacks. It fails unless the node has a toolkit"
    ),
    "lock.needs-preloading": (
        "{package} does not look in NVIDIA's wheels. It needs `enable`, or a toolkit on the node"
    ),
    "kernels.other-release": "{package} is built for CUDA {cuda}, which has no code for {gpus}",
    "kernels.some-releases": (
        "{package} is built for CUDA {cuda}, and only some releases of that build run on {gpus}"
    ),
    "wheel.overlap": "{wheels} write the same files, so one overwrites the other",
    "host-toolkit.choice": (
        "The choice of CUDA depends on this host's {roots:,} ({libraries:,}), which the other "
        "machine must have too"
    ),
    "host-toolkit.verdict": (
        "The verdict on {name} depends on this host's {roots:,} ({libraries:,}), which the other "
        "machine must have too"
    ),
    # Trials of the libraries
    "load.works": "{copy}",
    "load.needs-failed": "It was not tried, because it needs {libraries}",
    "load.forbidden": "The strict policy forbids it",
    "load.fails": "{copy} does not load: {error}",
    "load.refused": "{path} cannot be used, so {other} is used instead: {error}",
    "feature.broken": "{error} ({path})",
    "feature.broken-binding": "{error}",
    "compile.not-working": "There is no working {name}",
    "compile.not-installed": "{name} is not installed",
    "compile.nvrtc-works": "nvrtc compiles CUDA C++",
    "compile.fails": "{copy} does not compile: {error}",
    "compile.headers-work": "nvrtc compiles with the headers in {path}",
    "compile.headers-rejected": "{compiler} rejects {copy}: {error}",
    "compile.nvvm-works": "nvvm compiles IR with libdevice",
    "compile.no-libdevice": "{copy} has no usable libdevice",
    "compile.nvvm-fails": "{copy} does not compile with {libdevice}: {error}",
    "compile.nvcc-works": "{copy} compiles a kernel",
    "compile.nvcc-hangs": "{copy} hung for {seconds:g} seconds",
    "compile.nvcc-untried": "{copy} could not be tried: {error}",
    "compile.no-host-compiler": "There is no C++ compiler for {copy} to work with",
    "compile.nvcc-does-not-start": "{copy} does not start: {error}",
    "compile.nvcc-fails": "{copy} cannot compile: {error}",
    "compile.nvcc-mixed": "nvcc cannot compile, because {mismatch}: {error}",
    "compile.no-cccl": "nvcc cannot use CCCL, because {mismatch}: {error}",
    "host-compiler.refused": "{copy} refuses the host's C++ compiler: {error}",
    "link.not-working": "There is no working {name}",
    "link.not-installed": "{name} is not installed",
    "link.other-majors": "{subject} and nvJitLink are of different majors",
    "link.works": "nvJitLink links {subject}'s output to a cubin",
    "link.fails": "{copy} does not link the output of {compiler}: {error}",
    "launch.works": "A kernel ran on the GPU and gave the right result",
    "launch.no-driver": "There is no working driver",
    "launch.untried": "A launch needs nvrtc, a GPU and a driver that suits them",
    "launch.elsewhere": "No kernel is launched when checking for another machine",
    "launch.old-nvrtc": "{copy} does not compile for {gpus}",
    "launch.fails": "A kernel from {copy} does not run: {error}",
    # Tools that run later
    "build-nvcc.other-major": (
        "A build of a torch extension would call {path} of CUDA {release}. torch is for CUDA "
        "{cuda}, so it refuses that compiler"
    ),
    "build-nvcc.unknown-gpu": (
        "A build of a torch extension would call {path} of CUDA {release}, which does not compile "
        "for {gpus}"
    ),
    "triton-tools.missing": "{package} cannot launch a kernel: {lacks}",
    "triton-tools.missing-for-torch": (
        "{package} cannot launch a kernel, so torch.compile fails: {lacks}"
    ),
    # Trials of the packages
    "import.works": "{package} imports",
    "import.fails": "{package} cannot be imported: {error}",
    "import.stopped": (
        "The import of {subject} was stopped, because {error}. To let it run, use "
        "`doctor -- COMMAND`"
    ),
    "import.module-fails": "{subject} cannot be imported: {error}",
    "import.binary-fails": "{package} cannot load {library}: {error}",
    "kernels-off.said": "{package} continues without some of its kernels, and says: {output}",
    "noise.printed": "{package} prints on stdout as it is imported: {output}",
    "compute.works": "{package} computes the right result on the GPU",
    "compute.fails": "{package} does not compute on the GPU: {error}",
    "compute.needs-torch": "{package} needs torch for CUDA to launch a kernel",
    "compute.cpu-build": "{package} is the build for the CPU",
    "compute.no-gpu": "{package} imports, but cannot use the GPU: {error}",
    # What a process was seen to do
    "command.works": "The command works",
    "command.runs": "The process is running",
    "command.fails": "The command failed with {how}",
    "command.gives-up": "The command continued without the GPU, and said: {output}",
    "mapped.none": "No CUDA library was loaded",
    "mapped.sound": "{copy} is loaded",
    "mapped.broken": "{asker} gets {path} ({why}), which cannot be used: {reason}",
    "mapped.older": "{asker} gets {copy} by {why}, and {reason}",
    "mapped.elsewhere": "{path} is loaded, but cannot be used: {reason}",
    "mapped.replaced": "{path} is loaded, but {reason}. Restart the process to load the new one",
    "mapped-twice.loaded": "{copy} and {other} are both loaded",
    "unfinished-fix.found": (
        "A fix was left unfinished, so the environment may be half changed. Run `doctor --fix`, "
        "which first restores the files that are saved in {path}"
    ),
    "restart.wrong-copy": (
        "This process has loaded {path}, but {reason}. No fix can replace a library that is "
        "already loaded, so restart this process, or the notebook's kernel"
    ),
}

NOTES = {
    # Whole sentences, which follow a finding's first
    "set-in": "{name} is set in {file}, line {line}",
    "probably-set-in": "{name} is probably set in {file}, line {line}",
    "no-safe-fix": "No fix is safe: {reason}",
    "hooks-cannot-run": "`enable` cannot help, since {obstacle}",
    "cause-unknown": "The cause is not known",
    "cause-unconfirmed": "The cause could not be confirmed",
    "printed-earlier": "Before that, it printed: {error}",
    "other-environment": "There is another environment in {venv}: name it with --python",
    "compat-would-help": (
        "On a data-centre GPU, NVIDIA's cuda-compat on the image's loader path may also work"
    ),
    "no-options": "No extra or optional group was included",
    "last-error": "Its last error was: {error}",
    "usually": "Such an error usually means this: {meaning}",
    "name-toolkit": (
        "Give the program a toolkit's directory, such as the CUDA_HOME of `cuda-pathfinder env`. "
        "Most read that variable, and XLA reads XLA_FLAGS=--xla_gpu_cuda_data_dir=DIRECTORY"
    ),
    "needs-crt": "Those headers include {header}, which is in another wheel and is not installed",
    "not-cudas": "Nothing points to CUDA as the cause",
    "not-named": "The error does not name that library, so the cause may be another",
    "command-must-set": "The command sets {name} itself, so change it there, to '{value}'",
    "command-must-unset": "The command sets {name} itself, so remove that setting from the command",
    "used-instead": "{other} is used instead",
    "pinned": "{name} asks for it",
    "by-extra": "Its extra {extra} asks for that",
    "loader-takes": "For {name}, the loader takes {file} ({origin}): {reason}",
    "unfit-build": (
        "It is built for CUDA {major}, which does not suit this driver or GPU: install its build "
        "for another CUDA"
    ),
    "only-for-a-gpu": "It needs that library only when it uses a GPU",
    "optional-part": "Only an optional part of the package needs that library",
    "run-helps": "C code may open that library, so `run` helps, and `enable` does not",
    "enable-does-not-help": "C code may open that library, so `enable` does not help",
    "get-build-for-torch": "Install or compile its build for CUDA {major} and torch {torch}",
    "get-cuda-build": "Install its build for that CUDA",
    "rebuild-with-cuda": "Build it again, with a CUDA toolkit and its nvcc on PATH",
    "lacks-torch-symbol": "{binary} needs {symbol}, which this torch lacks",
    "other-cuda-than-torch": "It is for CUDA {own}, but torch is for CUDA {torchs}",
    "build-against-torch": (
        "It must be built against torch {torch} with {options}: install such a wheel, or build it "
        "here with --no-build-isolation and no cache"
    ),
    "files-without-code": "There is no such code in {files}",
    "fitting-torch": (
        "The {build} build of torch would fit (https://download.pytorch.org/whl/{build})"
    ),
    "fitting-torch-release": (
        "The {build} build of torch {release} would fit (https://download.pytorch.org/whl/{build})"
    ),
    "unknown-torch": (
        "Which build would fit is unknown, because our tables date from {date} and end with torch "
        "{newest}. Look for a build for Python {python} and CUDA {releases}. "
        "https://pytorch.org/get-started/locally/ lists the releases and the nightly builds"
    ),
    "unknown-gpu": (
        "Which CUDA supports {gpus} is unknown, because our tables date from {date} and end with "
        "CUDA {newest}. `nvidia-smi` shows the newest CUDA that the driver runs, and `nvcc "
        "--list-gpu-code` lists the GPUs that a toolkit supports"
    ),
    "no-fitting-torch": (
        "No build in our tables, which end with torch {newest}, suits the driver and all these "
        "GPUs at once. Use an environment for each kind of GPU, or compile torch with CUDA "
        "{releases}"
    ),
    "no-fitting-cuda": "No known release of CUDA suits both the driver and every GPU",
    "needs-build-for-cuda": "It needs a build for CUDA {releases}",
    "needs-build-for-gpus": (
        "It needs a build for {architectures}, which CUDA {releases} can make"
    ),
    "version-too-new": "It needs {needed}, but {file} ends at {newest}",
    "version-absent": "It needs {needed}, which {file} lacks",
    "needs-newer-system": "Use a newer system or container, or a build for this one",
    "needs-newer-library": "Install a newer {name}, or a build for this one",
    "older-bitsandbytes": "Install an older bitsandbytes, or a torch for a newer CUDA",
    "get-toolkit": (
        "To build extensions, set CUDA_HOME to a CUDA {cuda} toolkit. No wheel has its nvcc, but "
        "`conda create -p DIRECTORY -c conda-forge cuda-toolkit={cuda}` installs one without root"
    ),
    "get-python-with-headers": "Install a Python that has its headers",
    "get-whole-cudnn": "Remove that cuDNN from the system, or use one that has all its parts",
    "shared-nccl": "Both wheels are required, so their packages must share the newer NCCL",
    "remove-linux-driver": "Remove the Linux driver package that installed it",
    "upgrade-driver": "Upgrade to {newer_driver}",
    "upgrade-driver-or-move": "Upgrade to {newer_driver}, or move to builds for CUDA {major}",
    "upgrade-is-no-help": (
        "A newer driver would not help, since CUDA {major} does not run on every GPU here"
    ),
    "move-to-major": "Move to builds for CUDA {major}",
    "fix-on-the-host": (
        "This is a container, so fix it on the host and then start the container again"
    ),
    "link-is-unused": "No installed package needs that",
    "compiler-mismatch": "Also, {mismatch}",
    "newer-bindings": "It was built against a newer release than cuda-bindings {installed}",
    "requires-absent": "It requires {name}, which is not installed",
    # Parts of sentences
    **REFUSALS,
    **{f"conflict.{kind}": template for kind, template in CONFLICTS.items()},
    "driver.here": "The driver {number} ({file})",
    "driver.unversioned": "The driver of unknown version ({file})",
    "driver.elsewhere": "That machine's driver",
    "driver.from-branch": "driver {branch} or newer",
    "driver.for-cuda": "a driver for CUDA {release}",
    "damage.missing": "is missing",
    "damage.size": "has {actual} bytes instead of {recorded}",
    "damage.unreadable": "is unreadable: {error}",
    "damage.contents": "has other contents",
    "lack.compiler": "there is no C compiler (gcc or clang) on PATH",
    "lack.named-compiler": "CC='{value}' names no program",
    "lack.c-headers": "{compiler} has no {header}",
    "lack.python-headers": "there is no {header} in {directory}",
    "asker.unknown": "The program",
    "ended.status": "exit status {number}",
    "ended.signal": "signal {number} ({name})",
    "loaded.hides": "that hides this environment's newer {other}",
    "loaded.replaced": "that file has been replaced or removed since",
    "loaded.unusable": "{name} cannot use it: {reason}",
    "option.cuda": "CUDA {cuda}",
    "option.no-cuda": "no CUDA",
    "option.abi": "_GLIBCXX_USE_CXX11_ABI={value:d}",
    "more": "{count} more",
    "span": "{first} to {last}",
    "module.unversioned": "the kernel module",
    "module.versioned": "the kernel module {number}",
    "start.kubernetes": "nvidia.com/gpu among its resources' limits",
    "start.apptainer": "`apptainer run --nv`",
    "start.podman": "`podman run --device nvidia.com/gpu=all`",
    "start.docker": "`docker run --gpus all`",
    "start.any": "--gpus all",
    "job.slurm": "Slurm sets that variable, so leave it alone and ask for a GPU with --gpus",
    "job.pbs": "PBS sets that variable, so leave it alone and ask for a GPU with qsub -l",
    "job.lsf": "LSF sets that variable, so leave it alone and ask for a GPU with bsub -gpu",
    # Why a driver is missing or does not start. Each is a Cause in driver_faults.py
    "cause.linux-driver-on-wsl": (
        "It comes from a Linux driver package, and only WSL's own {better} reaches the GPU. "
        "Remove that package"
    ),
    "cause.stub": "It is a link stub, which is only for building programs",
    "cause.better-driver": (
        "It is a compat driver or a stray copy that does not suit {module}, and {better} is the "
        "one to use"
    ),
    "cause.compat-driver": (
        "It is a compat driver, which needs a data-centre GPU and must be newer than {module}. Use "
        "the NVIDIA driver's own library; a container gets it with {with_gpus}"
    ),
    "cause.stray-driver": (
        "It is not the version of {module}, although NVML is. Install the NVIDIA driver's libcuda "
        "of that version"
    ),
    "cause.awaits-reboot": (
        "It is not the version of {module}, which stays in use after an upgrade until a reboot"
    ),
    "cause.fabric-not-ready": (
        "The fabric manager runs, but has not set up the NVSwitches. "
        "`journalctl -u nvidia-fabricmanager` says why"
    ),
    "cause.no-fabric-manager": (
        "These GPUs use NVSwitch and need the fabric manager, which is not running. Its package, "
        "nvidia-fabricmanager, must be installed at the version of {module}"
    ),
    "cause.nouveau": (
        "nouveau holds the GPU, so NVIDIA's kernel module cannot use it. Install the NVIDIA "
        "driver's module if it is missing, blacklist nouveau, and reboot"
    ),
    "cause.virtual-machine": (
        "vfio-pci or pci-stub reserves the GPU for a virtual machine. Stop that machine before you "
        "take the GPU from it. To make the change permanent, remove the GPU's id from the "
        "kernel's command line and /etc/modprobe.d"
    ),
    "cause.module-refuses-gpu": (
        "Although {module} is loaded, it has not taken the GPU. The GPU may be too old or too new "
        "for it, or may need the open module. The NVRM lines of `dmesg` say which"
    ),
    "cause.not-installed": (
        "There is an NVIDIA GPU, but no kernel module is driving it. Install the NVIDIA driver"
    ),
    "cause.module-not-built": (
        "NVIDIA's kernel module was not built for kernel {kernel}. Reinstall the NVIDIA driver "
        "with that kernel's headers"
    ),
    "cause.module-not-loaded": (
        "NVIDIA's kernel module is not loaded. With Secure Boot, it loads only if it is signed"
    ),
    "cause.container-without-gpus": (
        "The host has the NVIDIA driver, but this container was started without GPUs. Start it "
        "with {with_gpus}"
    ),
    "cause.container-without-driver": (
        "This container was started without the host's driver. Start it with {with_gpus}"
    ),
    "cause.container-without-library": (
        "This container has a GPU, but not the host's library for {module}. Start it with "
        "{with_gpus}, and `compute` among its NVIDIA_DRIVER_CAPABILITIES"
    ),
    "cause.no-library": (
        "There is a GPU, but no library for {module}. Install the NVIDIA driver's libraries"
    ),
    "cause.no-control-device": (
        "/dev/nvidiactl is missing. A container gets it by being started with {with_gpus}"
    ),
    "cause.no-uvm-device": "/dev/nvidia-uvm is missing",
    "cause.control-group": (
        "A control group forbids {closed}. Ask the scheduler for a GPU, or start the "
        "container again with {with_gpus}"
    ),
    "cause.no-permission": (
        "This user may not open {closed}. After you join a group, log in again"
    ),
    "cause.no-mig-instance": (
        "The GPU is in MIG mode and has no instance. Create one with `nvidia-smi mig -cgi PROFILE "
        "-C`, from the profiles of `nvidia-smi mig -lgip`, or turn MIG off"
    ),
    "cause.not-this-jobs-gpu": (
        "CUDA_VISIBLE_DEVICES='{visible}' hides every GPU, because it names none of this job's "
        "GPUs. {job}"
    ),
    "cause.no-such-gpu": (
        "CUDA_VISIBLE_DEVICES='{visible}' hides every GPU, because it is not a list of this "
        "machine's GPUs. `nvidia-smi -L` prints their indices and UUIDs"
    ),
    "cause.job-without-gpus": "CUDA_VISIBLE_DEVICES='{visible}' hides every GPU. {job}",
    "cause.hidden": "CUDA_VISIBLE_DEVICES='{visible}' hides every GPU",
    "cause.no-gpu-in-wsl": (
        "WSL shows no GPU. If the machine has one, install WSL 2 and the NVIDIA driver for "
        "Windows. Do not install a Linux driver. A container also needs {with_gpus}"
    ),
    "cause.no-gpu": "No NVIDIA GPU was found",
    "cause.no-driver": "If this machine has an NVIDIA GPU, install the NVIDIA driver",
    "cause.maybe-hidden": (
        "It sees no GPU with CUDA_VISIBLE_DEVICES='{visible}'. Try it without that variable"
    ),
    "cause.sees-no-gpu": "It sees no GPU",
    "cause.maybe-suspended": (
        "Its device files are in order. After a suspend, reloading the module nvidia_uvm fixes "
        "this; otherwise the NVRM lines of `dmesg` may say why"
    ),
}
