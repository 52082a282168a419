// The GPU's floor: CUPTI with what opscope enables, and its records thrown away.
#include <cstdlib>

#include "adapters/cupti/activities.h"

extern "C" [[gnu::visibility("default")]] void start_discarding_cupti() {
  using namespace opscope::cupti;
  constexpr size_t kBytes = size_t{1} << 20U;
  static const CuptiLibrary library = CuptiLibrary::load({});
  library.check(library.register_buffers(
                    [](uint8_t** buffer, size_t* bytes, size_t* most_records) {
                      *buffer = static_cast<uint8_t*>(std::malloc(kBytes));
                      *bytes = kBytes;
                      *most_records = 0;
                    },
                    [](void*, uint32_t, uint8_t* buffer, size_t, size_t) { std::free(buffer); }),
                "take buffers");
  Activities(library).enable();
}
