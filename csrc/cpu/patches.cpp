#include "cpu/patches.h"

namespace mlcore::cpu {
namespace {

MLCORE_INLINE void clear(float* to, Index count) {
  for_vectors(count, [&](Index i, Index lanes) { store(to + i, Vec{}, lanes); });
}

}  // namespace

Patches::Patches(const Images& images, ConvAxis down, ConvAxis across, Schedule& schedule, bool overread)
    : x_(images.operand),
      prologue_(images.prologue, schedule),
      down_(down),
      across_(across),
      depth_(x_.shape[1]),
      is_staged_(down.overhangs() || across.overhangs() || overread || !prologue_.empty()) {
  height_ = is_staged_ ? down.extent() : down.inputs;
  width_ = is_staged_ ? across.extent() : across.inputs;
}

void Patches::reserve(Index rows, Schedule& schedule) {
  const Index images = ceil_div(rows - 1, down_.outputs) + 1;
  if (is_staged_)
    room_ = schedule.local(
        std::max<Index>(0, (rows * down_.stride + images * down_.reach()) * width_ * depth_) + kLanes);
}

double Patches::cycles(double rows) const {
  const double values = rows * down_.stride * across_.inputs * depth_;
  return 4 * values / kLanes + prologue_.cycles(values);
}

const float* Patches::stage(const Frame& frame, Range band) const {
  const float* const x = frame.at(x_);
  const Index first = padded_row(band.begin), end = padded_row(band.end - 1) + down_.reach();
  if (!is_staged_) return x + ((first - down_.padding) * width_ - across_.padding) * depth_;
  const Index left = std::clamp<Index>(across_.padding, 0, width_) * depth_, step = width_ * depth_;
  const Index right = std::clamp<Index>((across_.padding + across_.inputs) * depth_, left, step);
  float* to = frame.at(room_);
  for (Index at = first, image = first / height_, row = first % height_; at < end; ++at, to += step) {
    const Index source = row - down_.padding;
    if (source < 0 || source >= down_.inputs || left == right) {
      clear(to, step);
    } else {
      const Index position =
          ((image * down_.inputs + source) * across_.inputs - across_.padding) * depth_ + left;
      clear(to, left);
      if (prologue_.empty()) {
        for_vectors(right - left, [&](Index i, Index lanes) {
          store(to + left + i, load(x + position + i, lanes), lanes);
        });
      } else {
        prologue_.apply(frame, {to + left, depth_, position, depth_, (right - left) / depth_, depth_});
      }
      clear(to + right, step - right);
    }
    if (++row == height_) row = 0, ++image;
  }
  return frame.at(room_);
}

void Patches::prefetch(const Frame& frame, Range band, Prefetcher& prefetcher) const {
  if (band.size() <= 0) return;
  const auto position = [&](Index row, Index below) {
    const Index inside =
        std::clamp<Index>(row % down_.outputs * down_.stride - down_.padding + below, 0, down_.inputs);
    return (row / down_.outputs * down_.inputs + inside) * across_.inputs * depth_;
  };
  const Index begin = position(band.begin, 0), end = position(band.end - 1, down_.reach());
  prefetcher.add(frame.at(x_) + begin, end - begin);
}

// Calls visit(offset) for each row of the band.
template <class Visit>
void Patches::for_rows(Range band, Visit visit) const {
  const Index outputs = down_.outputs, step = down_.stride * width_ * depth_,
              image_step = height_ * width_ * depth_;
  Index row = band.begin % outputs, image = -row * step;
  for (Index left = band.size(); left > 0; --left) {
    visit(image + row * step);
    if (++row == outputs) row = 0, image += image_step;
  }
}

void Patches::row_offsets(Range band, Index* offsets) const {
  for_rows(band, [&](Index offset) { *offsets++ = offset; });
}

void Patches::pixel_offsets(Range band, Index* offsets) const {
  const Index width = across_.outputs, step = pixel_step();
  for_rows(band, [&](Index offset) {
    for (Index j = 0; j < width; ++j, offset += step) *offsets++ = offset;
  });
}

}  // namespace mlcore::cpu
