// Cuts a text into blocks where events seem to start, parses them on a thread pool, and gives them
// back in order. The caller must check each cut: see Walker::expects_event.
#pragma once

#include <deque>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "import/kineto/walker.h"
#include "io/text_stream.h"
#include "io/thread_pool.h"

namespace opscope::kineto {

struct Block {
  Block(Texts& texts, bool keeps_json) : parser(texts, keeps_json) {}

  std::vector<char> buffer;
  Piece piece;  // Its lines count from zero.
  uint64_t lines = 0;
  EventParser parser;
  std::future<void> parsed;

  // What it holds, if it does start with an event.
  std::optional<Walker> walker;
  size_t walked_bytes = 0;
  ItemBatch batch;
  Damage damage;
};

class Blocks {
 public:
  /// With one thread, the caller's own parses. Zero takes the cores that the process may use.
  Blocks(io::TextStream& stream, Texts& texts, bool keeps_json, size_t block_bytes, size_t threads);

  /// Valid until the next call, of which there may be none after the last block.
  Block& next();

 private:
  void read(Block& block);
  void submit(Block& block);

  io::TextStream& stream_;
  size_t block_bytes_;
  size_t threads_;
  std::string carried_;  // What followed the last cut.
  uint64_t read_bytes_ = 0;
  bool has_read_all_ = false;
  std::deque<Block> ring_;
  size_t blocks_read_ = 0;
  size_t blocks_taken_ = 0;
  std::optional<io::ThreadPool> pool_;  // Last, so that its tasks end before the blocks do.
};

}  // namespace opscope::kineto
