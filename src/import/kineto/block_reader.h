// Cuts a text into blocks where events seem to start, parses them on a thread pool, and gives them
// back in order. The caller must check each cut: see Tokenizer::expects_event.
#pragma once

#include <deque>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "import/kineto/tokenizer.h"
#include "io/text_stream.h"
#include "io/thread_pool.h"

namespace opscope::kineto {

struct TextBlock {
  TextBlock(SharedStringPool& strings, bool keeps_json) : parser(strings, keeps_json) {}

  std::vector<char> buffer;
  TextPiece piece;  // Its lines count from zero.
  uint64_t lines = 0;
  EventParser parser;
  std::future<void> parsed;

  // What it holds, if it does start with an event.
  std::optional<Tokenizer> tokenizer;
  size_t consumed_bytes = 0;
  ParsedBatch batch;
  FaultLog fault_log;
};

class BlockReader {
 public:
  /// With one thread, the caller's own parses. Zero takes the cores that the process may use.
  BlockReader(io::TextStream& stream, SharedStringPool& strings, bool keeps_json,
              size_t block_bytes, size_t threads);

  /// Valid until the next call, of which there may be none after the last block.
  TextBlock& next();

 private:
  void read(TextBlock& block);
  void submit(TextBlock& block);

  io::TextStream& stream_;
  size_t block_bytes_;
  size_t threads_;
  std::string carried_;  // What followed the last cut.
  uint64_t read_bytes_ = 0;
  bool has_read_all_ = false;
  std::deque<TextBlock> ring_;
  size_t blocks_read_ = 0;
  size_t blocks_taken_ = 0;
  std::optional<io::ThreadPool> pool_;  // Last, so that its tasks end before the blocks do.
};

}  // namespace opscope::kineto
