// The requests on a card's render node, through which libdrm learns the card's model and kind.
#include "driver.h"

#include <errno.h>
#include <libdrm/amdgpu_drm.h>
#include <string.h>

static void give_text(const char *text, char *room, __kernel_size_t *length) {
  if (room)
    strncpy(room, text, *length);
  *length = strlen(text);
}

static int give_info(const struct card *card, const struct drm_amdgpu_info *question) {
  union {
    __u32 flag;
    struct drm_amdgpu_info_device device;
  } answer;
  memset(&answer, 0, sizeof answer);
  switch (question->query) {
  case AMDGPU_INFO_ACCEL_WORKING:
    answer.flag = 1;
    break;
  case AMDGPU_INFO_DEV_INFO:
    answer.device.device_id = card_property(card, "device_id");
    answer.device.pci_rev = card_property(card, "revision"); // only our topology has this key
    answer.device.family = card_property(card, "wave_front_size") == 64 ? AMDGPU_FAMILY_AI : AMDGPU_FAMILY_NV;
    answer.device.ids_flags = card->integrated ? AMDGPU_IDS_FLAGS_FUSION : 0;
    answer.device.gpu_counter_freq = 100000;
    answer.device.virtual_address_offset = 1 << 21;
    answer.device.virtual_address_max = 1ULL << 47;
    answer.device.virtual_address_alignment = 4096;
    break;
  case AMDGPU_INFO_READ_MMR_REG:
    break;
  default:
    return EINVAL;
  }
  memcpy((void *)question->return_pointer, &answer,
         question->return_size < sizeof answer ? question->return_size : sizeof answer);
  return 0;
}

int answer_render_node(struct card *card, unsigned long request, void *arguments) {
  if (_IOC_NR(request) == _IOC_NR(DRM_IOCTL_AMDGPU_INFO))
    return give_info(card, arguments);
  if (_IOC_NR(request) != _IOC_NR(DRM_IOCTL_VERSION))
    return EINVAL;
  struct drm_version *version = arguments;
  version->version_major = 3;
  version->version_minor = 49;
  version->version_patchlevel = 0;
  give_text("amdgpu", version->name, &version->name_len);
  give_text("0", version->date, &version->date_len);
  give_text("stand-in", version->desc, &version->desc_len);
  return 0;
}
