// Prints the seconds that simdjson takes to parse a file that is already in memory, with a parser
// whose buffers are already allocated and touched: its best case.
#include <simdjson.h>

#include <chrono>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const simdjson::padded_string text = simdjson::padded_string::load(argv[1]);
  simdjson::dom::parser parser;
  if (parser.parse(text).error() != simdjson::SUCCESS) return 1;
  const auto start = std::chrono::steady_clock::now();
  if (parser.parse(text).error() != simdjson::SUCCESS) return 1;
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
