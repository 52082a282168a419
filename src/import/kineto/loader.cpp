#include "import/kineto/loader.h"

#include <utility>

#include "import/kineto/blocks.h"
#include "import/kineto/foreign.h"
#include "io/json.h"
#include "io/read_error.h"

namespace opscope::kineto {
namespace {

// A list that has no event in this much is something else.
constexpr uint64_t kPatienceBytes = uint64_t{4} << 20U;

class Loader {
 public:
  Loader(io::TextStream& stream, const Loading& loading, Texts& texts, Consumer& consumer)
      : stream_(stream),
        loading_(loading),
        texts_(texts),
        consumer_(consumer),
        parser_(texts, loading.keeps_json),
        walker_(parser_, batch_, damage_,
                {[this](std::string_view key, std::string_view json) {
                   hand_on(batch_);
                   consumer_.on_member(key, json);
                 },
                 [this] {
                   hand_on(batch_);
                   check_has_events();
                   end_process();
                 }}) {}

  void run(io::Progress& progress) {
    {
      Blocks blocks(stream_, texts_, loading_.keeps_json, loading_.block_bytes, loading_.threads);
      for (bool is_last = false; !is_last;) {
        Block& block = blocks.next();
        is_last = block.piece.is_last;
        take(block);
        if (events_ != 0 && loading_.stops_at_first_event) return;
        if (events_ == 0 && !damage_.is_empty() && position_.byte > kPatienceBytes) break;
        progress.show("Reading", stream_.share_read());
      }
    }
    check_has_events();
    if (has_process_ || !has_ended_any_) consumer_.end_process(damage_, stream_.error_message());
  }

 private:
  void check_has_events() const {
    if (events_ != 0 || (walker_.has_list() && position_.byte <= kPatienceBytes)) return;
    throw Refusal(walker_.has_list() || (walker_.first_keys().empty() && !damage_.is_empty())
                      ? describe_list()
                      : describe_object(walker_.first_keys()));
  }

  void end_process() {
    if (std::exchange(has_process_, false)) {
      consumer_.end_process(std::exchange(damage_, {}), "");
      has_ended_any_ = true;
    } else {
      consumer_.discard();
    }
  }

  void hand_on(ItemBatch& batch) {
    const size_t json_bytes = batch.json.size();
    if (json_bytes != 0) batch.json.append(json::kPadding, '\0');
    std::string_view texts(batch.json.data(), json_bytes);
    for (const Item& item : batch.items) {
      const std::string_view text(texts.data(), item.json_bytes);
      texts.remove_prefix(item.json_bytes);
      if (item.kind == Kind::kProcess) end_process();
      has_process_ = true;
      if (item.kind != Kind::kProcess && item.kind != Kind::kMembers) {
        consumer_.on_item(item, text);
        continue;
      }
      for (const auto& [key, value] : json::members(json::member(text, "args"))) {
        consumer_.on_member(key, value);
      }
    }
    events_ += batch.events;
    batch.clear();
  }

  /// Moves position_ over a text that holds `lines` lines, all but its `rest`.
  void advance(std::string_view text, uint64_t lines, std::string_view rest) {
    position_.byte += text.size() - rest.size();
    position_.line += lines - simd::count_lines(rest);
  }

  void take(Block& block) {
    std::string_view text = block.piece.text;
    if (block.walker && pending_.size() == 0 && walker_.expects_event()) {
      damage_.append(block.damage, position_.line);
      hand_on(block.batch);
      walker_.follow(*block.walker);
      advance(text, block.lines, text.substr(block.walked_bytes));
      text.remove_prefix(block.walked_bytes);
      if (text.empty() && !block.piece.is_last) return;
    }
    pending_.append(text);
    // A long value is tried again only when there is twice as much, which keeps the work linear.
    if (pending_.size() < std::min(retry_bytes_, kMaxEventBytes) && !block.piece.is_last) return;
    text = pending_.text();
    const size_t walked = walker_.walk({text, position_, block.piece.is_last});
    hand_on(batch_);
    advance(text, simd::count_lines(text), text.substr(walked));
    pending_.remove_prefix(walked);
    retry_bytes_ = 2 * pending_.size();
  }

  io::TextStream& stream_;
  const Loading& loading_;
  Texts& texts_;
  Consumer& consumer_;
  EventParser parser_;
  ItemBatch batch_;
  Damage damage_;
  Walker walker_;
  json::Padded pending_;
  size_t retry_bytes_ = 0;
  Position position_;  // Of what is pending.
  uint64_t events_ = 0;
  bool has_process_ = false;
  bool has_ended_any_ = false;
};

}  // namespace

void load(const std::filesystem::path& path, const Loading& loading, Texts& texts,
          io::Progress& progress, Consumer& consumer) {
  io::TextStream stream(path);
  try {
    Loader(stream, loading, texts, consumer).run(progress);
  } catch (const Refusal& refusal) {
    const std::string& complaint = stream.error_message();
    throw io::ReadError(path.string() + " " + (complaint.empty() ? "" : complaint + ", and ") +
                        refusal.what());
  }
}

}  // namespace opscope::kineto
