// Numbers texts in the order they are first seen, for formats that store each once.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace opscope::exporter {

class TextIds {
 public:
  TextIds() = default;
  TextIds(TextIds&&) = default;
  TextIds& operator=(TextIds&&) = default;

  uint32_t id(std::string_view text) {
    if (last_ < texts_.size() && texts_[last_] == text) return last_;
    if (const auto found = ids_.find(text); found != ids_.end()) return last_ = found->second;
    last_ = static_cast<uint32_t>(texts_.size());
    ids_.emplace(texts_.emplace_back(text), last_);
    return last_;
  }

  [[nodiscard]] const std::deque<std::string>& texts() const { return texts_; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, uint32_t> ids_;  // Its keys point into texts_.
  uint32_t last_ = 0;
};

}  // namespace opscope::exporter
