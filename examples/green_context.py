"""Make a green context of some of a GPU's SMs, by whichever call the driver has."""

from ctypes import Structure, byref, c_char, c_int, c_uint, c_uint64, c_void_p

import cuda_pathfinder

WANTED_SMS = 16
RESOURCE_TYPE_SM = 1
GREEN_CTX_DEFAULT_STREAM = 1


class Resource(Structure):
    """CUdevResource, with only the field that is read here."""

    _fields_ = (
        ("type", c_int),
        ("_internal", c_char * 92),
        ("sm_count", c_uint),
        ("_rest", c_char * 44),
    )


cuda_pathfinder.capability("green-contexts").require()
driver = cuda_pathfinder.load("cuda").cdll


def call(function: str, *arguments: object) -> None:
    if status := getattr(driver, function)(*arguments):
        raise RuntimeError(f"{function} returned {status}")


whole, part, rest = Resource(), Resource(), Resource()
call("cuInit", 0)
call("cuDeviceGetDevResource", 0, byref(whole), RESOURCE_TYPE_SM)

if split := cuda_pathfinder.capability("sm-resource-split"):
    group = (c_uint * 16)(WANTED_SMS)  # CU_DEV_SM_RESOURCE_GROUP_PARAMS, which starts with smCount
    call("cuDevSmResourceSplit", byref(part), 1, byref(whole), byref(rest), 0, group)
    print("split with cuDevSmResourceSplit")
else:
    call(
        "cuDevSmResourceSplitByCount",
        byref(part),
        byref(c_uint(1)),
        byref(whole),
        byref(rest),
        0,
        WANTED_SMS,
    )
    print(
        "split with cuDevSmResourceSplitByCount, "
        f"since cuDevSmResourceSplit is unsupported: {split.reason}"
    )

description, context, identifier = c_void_p(), c_void_p(), c_uint64()
call("cuDevResourceGenerateDesc", byref(description), byref(part), 1)
call("cuGreenCtxCreate", byref(context), description, 0, GREEN_CTX_DEFAULT_STREAM)
if has_id := cuda_pathfinder.capability("green-context-id"):
    call("cuGreenCtxGetId", context, byref(identifier))
print(
    f"green context {identifier.value if has_id else 'without an id'} "
    f"has {part.sm_count} of {whole.sm_count} SMs"
)
call("cuGreenCtxDestroy", context)
