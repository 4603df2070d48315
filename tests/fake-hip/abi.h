// The part of HIP's ABI that the fake runtime fills in. layout-check.cpp compares it with the real header.
#ifndef FAKE_HIP_ABI_H
#define FAKE_HIP_ABI_H

#include <stddef.h>

enum {
  FAKE_INVALID_VALUE = 1,
  FAKE_OUT_OF_MEMORY = 2,
  FAKE_NO_DEVICE = 100,
  FAKE_INVALID_DEVICE = 101,
  FAKE_ILLEGAL_ADDRESS = 700,
  FAKE_UNKNOWN = 999,
};

enum { FAKE_ATTRIBUTE_INTEGRATED = 16, FAKE_ATTRIBUTE_WARP_SIZE = 87 };

// hipDeviceProp_t up to ROCm 5.7. Fields that rlit does not read are padding.
struct properties5 {
  char name[256];
  size_t totalGlobalMem;
  char pad0[12];
  int warpSize;
  char pad1[84];
  int pciDomainID, pciBusID, pciDeviceID;
  char pad2[20];
  char gcnArchName[256];
  int integrated;
  char pad3[136];
};

// hipDeviceProp_t from ROCm 6.0.
struct properties6 {
  char name[256];
  char uuid[16];
  char pad0[16];
  size_t totalGlobalMem;
  char pad1[12];
  int warpSize;
  char pad2[84];
  int integrated;
  char pad3[184];
  int pciBusID, pciDeviceID, pciDomainID;
  char pad4[564];
  char gcnArchName[256];
  char pad5[56];
};

#endif
