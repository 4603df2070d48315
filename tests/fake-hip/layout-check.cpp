// Compiles only if abi.h agrees with the installed HIP header: c++ -fsyntax-only -D__HIP_PLATFORM_AMD__ FILE
#include "abi.h"
#include <hip/hip_runtime_api.h>

#if HIP_VERSION_MAJOR >= 6
using Fake = properties6;
#else
using Fake = properties5;
#endif

#define SAME(field)                                                                                \
  static_assert(offsetof(Fake, field) == offsetof(hipDeviceProp_t, field), "offset of " #field);   \
  static_assert(sizeof(Fake::field) == sizeof(hipDeviceProp_t::field), "size of " #field)

static_assert(sizeof(Fake) == sizeof(hipDeviceProp_t), "size of the struct");
SAME(name);
SAME(totalGlobalMem);
SAME(warpSize);
SAME(integrated);
SAME(pciDomainID);
SAME(pciBusID);
SAME(pciDeviceID);
SAME(gcnArchName);
#if HIP_VERSION_MAJOR >= 6
SAME(uuid);
#endif

#define EQUAL(ours, theirs) static_assert(int(ours) == int(theirs), #theirs)

EQUAL(FAKE_INVALID_VALUE, hipErrorInvalidValue);
EQUAL(FAKE_OUT_OF_MEMORY, hipErrorOutOfMemory);
EQUAL(FAKE_NO_DEVICE, hipErrorNoDevice);
EQUAL(FAKE_INVALID_DEVICE, hipErrorInvalidDevice);
EQUAL(FAKE_ILLEGAL_ADDRESS, hipErrorIllegalAddress);
EQUAL(FAKE_UNKNOWN, hipErrorUnknown);
EQUAL(FAKE_ATTRIBUTE_INTEGRATED, hipDeviceAttributeIntegrated);
EQUAL(FAKE_ATTRIBUTE_WARP_SIZE, hipDeviceAttributeWarpSize);
