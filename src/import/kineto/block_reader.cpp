#include "import/kineto/block_reader.h"

#include <algorithm>

#include "import/kineto/repair.h"

namespace opscope::kineto {
namespace {

// Reading and merging are serial, so more would only wait.
constexpr size_t kMostParsingThreads = 16;
constexpr size_t kBlocksPerThread = 3;

/// The last place in the text's second half where an event seems to start, or its end.
size_t cut_of(std::string_view text) {
  for (size_t at = text.size(); at-- > text.size() / 2;) {
    if (text[at] == '{' && is_event_start(text, at)) return at;
  }
  return text.size();
}

void parse_block(TextBlock& block) {
  block.batch.clear();
  block.fault_log = {};
  block.tokenizer.reset();
  block.lines = simd::count_lines(block.piece.text);
  if (block.piece.position.byte == 0 || !opens_event(block.buffer.data())) return;
  block.consumed_bytes = block.tokenizer.emplace(block.parser, block.batch, block.fault_log)
                             .tokenize({block.piece.text, block.piece.position});
}

}  // namespace

BlockReader::BlockReader(io::TextStream& stream, SharedStringPool& strings, bool keeps_json,
                         size_t block_bytes, size_t threads)
    : stream_(stream),
      block_bytes_(block_bytes),
      threads_(std::min(threads != 0 ? threads : io::usable_cores(), kMostParsingThreads)) {
  const size_t blocks = threads_ > 1 ? threads_ * kBlocksPerThread : 1;
  while (ring_.size() < blocks) ring_.emplace_back(strings, keeps_json);
}

void BlockReader::read(TextBlock& block) {
  block.buffer.resize(block_bytes_ + json::kPadding);
  char* const data = block.buffer.data();
  size_t size = carried_.copy(data, carried_.size());
  size += stream_.read(data + size, block_bytes_ - size);
  std::fill_n(data + size, json::kPadding, '\0');
  has_read_all_ = size < block_bytes_;
  const size_t cut = has_read_all_ ? size : cut_of({data, size});
  carried_.assign(data + cut, size - cut);
  std::fill_n(data + cut, json::kPadding, '\0');
  block.piece = {{data, cut}, {read_bytes_, 0}, has_read_all_};
  read_bytes_ += cut;
}

void BlockReader::submit(TextBlock& block) {
  if (!pool_ && threads_ > 1 && !has_read_all_) pool_.emplace(threads_);
  const auto parse = [&block] { parse_block(block); };
  block.parsed = pool_ ? pool_->submit(parse) : std::async(std::launch::deferred, parse);
}

TextBlock& BlockReader::next() {
  while (!has_read_all_ && blocks_read_ < blocks_taken_ + ring_.size()) {
    TextBlock& block = ring_[blocks_read_++ % ring_.size()];
    read(block);
    submit(block);
  }
  TextBlock& block = ring_[blocks_taken_++ % ring_.size()];
  block.parsed.get();
  return block;
}

}  // namespace opscope::kineto
