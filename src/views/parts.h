// How views merge across processes: each keeps one part for each, and combines them when it
// finishes. A part is plain data that names things by text, and lists its members for cereal:
//
//   void serialize(auto& archive) { archive(calls, total_ns); }
//
// Include this only from a view's source file: cereal is slow to compile.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/tuple.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <iterator>
#include <sstream>

#include "views/view.h"

namespace opscope::views {

template <class Data>
std::string to_bytes(const Data& data) {
  std::ostringstream out;
  cereal::BinaryOutputArchive{out}(data);
  return std::move(out).str();
}

template <class Data>
Data from_bytes(const std::string& bytes) {
  std::istringstream in(bytes);
  Data data;
  cereal::BinaryInputArchive{in}(data);
  return data;
}

template <class Part>
class ViewOfParts : public MergingView {
 public:
  [[nodiscard]] std::string save() const final { return to_bytes(parts_); }

  void merge(const std::string& saved) final {
    auto more = from_bytes<std::vector<Part>>(saved);
    std::move(more.begin(), more.end(), std::back_inserter(parts_));
  }

 protected:
  std::vector<Part> parts_;  // In the order of the files.
};

}  // namespace opscope::views
