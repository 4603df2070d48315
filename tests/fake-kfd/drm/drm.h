// Linux's kfd_ioctl.h includes this name, under which Debian 12 has no file.
#include <libdrm/drm.h>
