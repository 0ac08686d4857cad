// Tensor memory and arenas, recycled so that a steady loop never asks the system for any.
// The GIL guards everything here.
#pragma once

#include <unordered_map>

#include "backend.h"

namespace mlcore {

struct Block {
  char* data = nullptr;
  Index capacity = 0;
};

class Pool {
 public:
  Pool(Backend& backend, std::string device);

  bool is_host() const { return is_host_; }

  Block take(Index bytes);  // throws OutOfMemory
  void give_back(Block block);

  // There is one arena for each run in progress, as large as the largest plan that has used it.
  Block take_arena(Index bytes);
  void give_back_arena(Block arena);

  void release_idle();

  Backend& backend;
  const std::string device;

 private:
  Index size_class(Index bytes) const;
  Block allocate(Index bytes);

  const bool is_host_ = device == "cpu";
  const Index largest_recycled_;
  std::unordered_map<Index, std::vector<char*>> idle_;  // by capacity
  std::vector<Block> arenas_;
  Index idle_bytes_ = 0, live_bytes_ = 0, peak_bytes_ = 0;
};

struct Storage {
  Storage(Pool& pool, Index bytes) : pool(&pool), block(pool.take(bytes)), bytes(bytes) {}
  Storage(const Storage&) = delete;
  ~Storage() { pool->give_back(block); }

  void move_to(Pool& other);

  Pool* pool;
  Block block;
  Index bytes;
  Index version = 0;         // the write clock's reading at the last write
  bool is_stand_in = false;  // a copy made where a view was asked for, so a write to it would be lost
  // Nobody chose a device for it, as for an array passed to a function, so it goes wherever it is used.
  bool is_guest = false;
  std::shared_ptr<Report> report;  // from the run that made it
  Index visit = 0;                 // marks the storages seen by one search for aliases
};

// A position in a storage. Views of a tensor share its storage.
struct Buffer {
  std::shared_ptr<Storage> storage;
  Index offset = 0;

  char* data() const { return storage->block.data + offset; }
  Index bytes() const { return storage->bytes - offset; }
};

}  // namespace mlcore
