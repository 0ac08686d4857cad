// Deciding when the cores are too crowded for a team.
//
// OpenMP's threads spin for milliseconds at the ends of a region. If two of them have to share a core, as
// when another training runs too, each region takes that long, however little work it has. One thread then
// does better, and gives the same bits.
#pragma once

#include <algorithm>
#include <chrono>

namespace mlcore::cpu {

using Clock = std::chrono::steady_clock;

class Crowding {
 public:
  bool allows_team(Clock::time_point now) const { return now >= alone_until_; }

  // After a team's run, in which the calling thread was at work for `busy`.
  void note(Clock::time_point start, Clock::time_point end, Clock::duration busy, int team) {
    const Clock::duration lost = end - start - team * busy;  // against one thread
    if (lost < kLeastStall) return;
    // A lone stall is the system's hiccup. While they keep coming, each rest is longer than the last.
    const bool is_repeated = start - alone_until_ < kQuietStalls * lost;
    rests_ = is_repeated ? std::min(2 * rests_ + 1, kMostRests) : rests_ / 4;
    alone_until_ = end + std::min<Clock::duration>(rests_ * lost, kLongestRest);
  }

 private:
  static constexpr std::chrono::microseconds kLeastStall{300};
  static constexpr std::chrono::seconds kLongestRest{1};
  static constexpr int kQuietStalls = 4, kMostRests = 63;  // both in lengths of a stall

  Clock::time_point alone_until_;
  int rests_ = 0;
};

}  // namespace mlcore::cpu
