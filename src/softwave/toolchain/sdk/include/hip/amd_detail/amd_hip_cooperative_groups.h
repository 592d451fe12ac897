// Cooperative groups, by softwave. The classes, their members and the results are those of
// ROCm 7.2, which has fewer than CUDA.
#ifndef HIP_INCLUDE_HIP_AMD_DETAIL_HIP_COOPERATIVE_GROUPS_H
#define HIP_INCLUDE_HIP_AMD_DETAIL_HIP_COOPERATIVE_GROUPS_H
#if defined(__cplusplus) && defined(__clang__) && defined(__HIP__)

#ifndef __HIPCC_RTC__
#include <hip/amd_detail/amd_hip_runtime.h>
#endif

#ifndef __CG_QUALIFIER__
#define __CG_QUALIFIER__ __device__ __forceinline__
#endif
#ifndef __CG_STATIC_QUALIFIER__
#define __CG_STATIC_QUALIFIER__ static __CG_QUALIFIER__
#endif

using lane_mask = unsigned long long;

namespace cooperative_groups {

template <unsigned Size, class Parent = void> class thread_block_tile;

namespace internal {

enum group_type { cg_invalid, cg_multi_grid, cg_grid, cg_workgroup, cg_tiled_group, cg_coalesced_group };

struct factory;

__CG_QUALIFIER__ constexpr bool is_power_of_two(unsigned n) { return n && !(n & (n - 1)); }
__CG_QUALIFIER__ unsigned volume(dim3 size) { return size.x * size.y * size.z; }
__CG_QUALIFIER__ unsigned rank_of(dim3 index, dim3 size) {
  return (index.z * size.y + index.y) * size.x + index.x;
}
__CG_QUALIFIER__ unsigned rank_in_block() { return rank_of(threadIdx, blockDim); }
__CG_QUALIFIER__ unsigned rank_in_lanes(lane_mask members) {
  const unsigned low = __builtin_amdgcn_mbcnt_lo(unsigned(members), 0);
  return warpSize == 32 ? low : __builtin_amdgcn_mbcnt_hi(unsigned(members >> 32), low);
}

// A wave runs in step, so only memory needs ordering.
__CG_QUALIFIER__ void sync_lanes() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }

// Votes among the lanes that Group::lanes() gives. Bit n of a result stands for the thread of rank n.
template <class Group> class votes {
#ifndef HIP_DISABLE_WARP_SYNC_BUILTINS
  __CG_QUALIFIER__ lane_mask members() const { return static_cast<const Group*>(this)->lanes(); }
  __CG_QUALIFIER__ lane_mask by_rank(lane_mask by_lane) const {
    lane_mask result = 0, rank_bit = 1;
    for (lane_mask left = members(); left; left &= left - 1, rank_bit *= 2) {
      if (by_lane & left & -left) result |= rank_bit;
    }
    return result;
  }

 public:
  __CG_QUALIFIER__ int any(int predicate) const { return __any_sync(members(), predicate); }
  __CG_QUALIFIER__ int all(int predicate) const { return __all_sync(members(), predicate); }
  __CG_QUALIFIER__ lane_mask ballot(int predicate) const {
    return by_rank(__ballot_sync(members(), predicate));
  }
  template <typename T> __CG_QUALIFIER__ lane_mask match_any(T value) const {
    return by_rank(__match_any_sync(members(), value));
  }
  template <typename T> __CG_QUALIFIER__ lane_mask match_all(T value, int& agree) const {
    return by_rank(__match_all_sync(members(), value, &agree));
  }
#endif
};

}  // namespace internal

// Any group. The classes below add no data, so each can be copied into one of these.
class thread_group {
  friend internal::factory;

 protected:
  unsigned _type, _num_threads;
  unsigned _width = 0;  // of a tile, which the block's last may not fill, or of a set of lanes
  unsigned _meta_rank = 0, _meta_size = 1;
  lane_mask _lanes = 0;

  __CG_QUALIFIER__ thread_group(internal::group_type type, unsigned threads)
      : _type(type), _num_threads(threads) {}

 public:
  __CG_QUALIFIER__ unsigned cg_type() const { return _type; }
  __CG_QUALIFIER__ unsigned num_threads() const { return _num_threads; }
  __CG_QUALIFIER__ unsigned size() const { return _num_threads; }

  __CG_QUALIFIER__ unsigned thread_rank() const {
    using namespace internal;
    if (_type == cg_multi_grid) return __ockl_multi_grid_thread_rank();
    if (_type == cg_grid) return rank_of(blockIdx, gridDim) * volume(blockDim) + rank_in_block();
    if (_type == cg_coalesced_group) return rank_in_lanes(_lanes);
    return _type == cg_tiled_group ? rank_in_block() & (_width - 1) : rank_in_block();
  }

  __CG_QUALIFIER__ bool is_valid() const {
    if (_type == internal::cg_multi_grid) return __ockl_multi_grid_is_valid();
    return _type != internal::cg_grid || __ockl_grid_is_valid();
  }

  __CG_QUALIFIER__ void sync() const {
    if (_type == internal::cg_multi_grid) return __ockl_multi_grid_sync();
    if (_type == internal::cg_grid) return __ockl_grid_sync();
    return _type == internal::cg_workgroup ? __syncthreads() : internal::sync_lanes();
  }
};

class multi_grid_group : public thread_group {
  friend internal::factory;

 protected:
  __CG_QUALIFIER__ explicit multi_grid_group(unsigned threads)
      : thread_group(internal::cg_multi_grid, threads) {}

 public:
  __CG_QUALIFIER__ unsigned num_grids() { return __ockl_multi_grid_num_grids(); }
  __CG_QUALIFIER__ unsigned grid_rank() { return __ockl_multi_grid_grid_rank(); }
  __CG_QUALIFIER__ unsigned thread_rank() const { return __ockl_multi_grid_thread_rank(); }
  __CG_QUALIFIER__ bool is_valid() const { return __ockl_multi_grid_is_valid(); }
  __CG_QUALIFIER__ void sync() const { __ockl_multi_grid_sync(); }
};

class grid_group : public thread_group {
  friend internal::factory;

 protected:
  __CG_QUALIFIER__ explicit grid_group(unsigned threads) : thread_group(internal::cg_grid, threads) {}

 public:
  __CG_QUALIFIER__ dim3 group_dim() const { return gridDim; }
  __CG_QUALIFIER__ unsigned thread_rank() const { return grid_group(0).thread_group::thread_rank(); }
  __CG_QUALIFIER__ bool is_valid() const { return __ockl_grid_is_valid(); }
  __CG_QUALIFIER__ void sync() const { __ockl_grid_sync(); }
};

class thread_block : public thread_group {
  friend internal::factory;

 protected:
  __CG_QUALIFIER__ explicit thread_block(unsigned threads)
      : thread_group(internal::cg_workgroup, threads) {}

 public:
  __CG_QUALIFIER__ dim3 group_dim() { return blockDim; }  // not const in ROCm
  __CG_STATIC_QUALIFIER__ dim3 group_index() { return blockIdx; }
  __CG_STATIC_QUALIFIER__ dim3 thread_index() { return threadIdx; }
  __CG_STATIC_QUALIFIER__ unsigned thread_rank() { return internal::rank_in_block(); }
  __CG_STATIC_QUALIFIER__ unsigned num_threads() { return internal::volume(blockDim); }
  __CG_STATIC_QUALIFIER__ unsigned size() { return num_threads(); }
  __CG_STATIC_QUALIFIER__ bool is_valid() { return true; }
  __CG_STATIC_QUALIFIER__ void sync() { __syncthreads(); }
};

class tiled_group : public thread_group {
  friend internal::factory;

 protected:
  __CG_QUALIFIER__ explicit tiled_group(unsigned width)
      : thread_group(internal::cg_tiled_group, width) {
    _width = width;
  }

 public:
  __CG_QUALIFIER__ unsigned num_threads() const { return _width; }
  __CG_QUALIFIER__ unsigned size() const { return _width; }
  __CG_QUALIFIER__ unsigned thread_rank() const { return internal::rank_in_block() & (_width - 1); }
  __CG_QUALIFIER__ void sync() const { internal::sync_lanes(); }
};

class coalesced_group : public thread_group, public internal::votes<coalesced_group> {
  friend internal::factory;
  friend internal::votes<coalesced_group>;
  __CG_QUALIFIER__ lane_mask lanes() const { return _lanes; }

  // The nth member, counted from lane `start` upward, or downward if n is negative; or -1.
  __CG_QUALIFIER__ int nth_lane(unsigned start, int n) const {
    return warpSize == 64 ? __fns64(_lanes, start, n) : __fns32(_lanes, start, n);
  }
  template <class T> __CG_QUALIFIER__ T from_neighbour(T value, int n) const {
    const int lane = nth_lane(__lane_id(), n);
    return __shfl(value, lane < 0 ? __lane_id() : lane);
  }

 protected:
  // As in ROCm, its size is 0 when it is seen as a thread_group.
  __CG_QUALIFIER__ explicit coalesced_group(lane_mask members)
      : thread_group(internal::cg_coalesced_group, 0) {
    _lanes = members;
    _width = __popcll(members);
  }

 public:
  __CG_QUALIFIER__ unsigned num_threads() const { return _width; }
  __CG_QUALIFIER__ unsigned size() const { return _width; }
  __CG_QUALIFIER__ unsigned thread_rank() const { return internal::rank_in_lanes(_lanes); }
  __CG_QUALIFIER__ unsigned meta_group_rank() const { return _meta_rank; }
  __CG_QUALIFIER__ unsigned meta_group_size() const { return _meta_size; }
  __CG_QUALIFIER__ void sync() const { internal::sync_lanes(); }

  template <class T> __CG_QUALIFIER__ T shfl(T value, int rank) const {
    rank %= int(_width);
    return __shfl(value, _width == warpSize ? rank : nth_lane(0, rank + 1));
  }
  template <class T> __CG_QUALIFIER__ T shfl_down(T value, unsigned delta) const {
    return _width == warpSize ? __shfl_down(value, delta) : from_neighbour(value, delta + 1);
  }
  template <class T> __CG_QUALIFIER__ T shfl_up(T value, unsigned delta) const {
    return _width == warpSize ? __shfl_up(value, delta) : from_neighbour(value, -(delta + 1));
  }
};

namespace internal {

template <unsigned Size> class tile : public tiled_group, public votes<tile<Size>> {
  // As in ROCm, 64 is accepted for a GPU whose waves have 32 lanes.
  static_assert(is_power_of_two(Size) && Size <= 64, "A tile's size is a power of two, up to 64.");
  friend factory;
  friend votes<tile>;
  __CG_QUALIFIER__ lane_mask lanes() const {
    return ~0ull >> (64 - Size) << (rank_in_block() % warpSize & -Size);
  }

 protected:
  __CG_QUALIFIER__ tile() : tiled_group(Size) {}

 public:
  __CG_STATIC_QUALIFIER__ unsigned num_threads() { return Size; }
  __CG_STATIC_QUALIFIER__ unsigned size() { return Size; }
  __CG_STATIC_QUALIFIER__ unsigned thread_rank() { return rank_in_block() % Size; }
  __CG_STATIC_QUALIFIER__ void sync() { sync_lanes(); }

#define SOFTWAVE_SHUFFLE(name, Lane) \
  template <class T> __CG_QUALIFIER__ T name(T value, Lane lane) const { \
    return __##name(value, lane, Size); \
  }
  SOFTWAVE_SHUFFLE(shfl, int)
  SOFTWAVE_SHUFFLE(shfl_up, unsigned)
  SOFTWAVE_SHUFFLE(shfl_down, unsigned)
  SOFTWAVE_SHUFFLE(shfl_xor, unsigned)
#undef SOFTWAVE_SHUFFLE
};

}  // namespace internal

template <unsigned Size, class Parent> class thread_block_tile : public internal::tile<Size> {
  friend internal::factory;

 protected:
  __CG_QUALIFIER__ explicit thread_block_tile(const Parent&) {}

 public:
  __CG_STATIC_QUALIFIER__ unsigned meta_group_rank() { return Parent::thread_rank() / Size; }
  __CG_STATIC_QUALIFIER__ unsigned meta_group_size() {
    return (Parent::num_threads() + Size - 1) / Size;
  }
};

template <unsigned Size> class thread_block_tile<Size, void> : public internal::tile<Size> {
 public:
  template <class Parent>
  __CG_QUALIFIER__ thread_block_tile(const thread_block_tile<Size, Parent>& other) {
    this->_meta_rank = other.meta_group_rank();
    this->_meta_size = other.meta_group_size();
  }
  __CG_QUALIFIER__ unsigned meta_group_rank() const { return this->_meta_rank; }
  __CG_QUALIFIER__ unsigned meta_group_size() const { return this->_meta_size; }
};

// Makes groups, whose constructors programs may not call.
struct internal::factory {
  template <class Group, class... Arguments>
  __CG_STATIC_QUALIFIER__ Group make(const Arguments&... arguments) {
    return Group(arguments...);
  }

  __CG_STATIC_QUALIFIER__ thread_group tile_of_block(unsigned width) {
    __hip_assert(is_power_of_two(width) && width <= warpSize);
    const unsigned left = volume(blockDim) - (rank_in_block() & -width);
    thread_group tile = tiled_group(width);
    tile._num_threads = left < width ? left : width;
    return tile;
  }

  __CG_STATIC_QUALIFIER__ tiled_group tile_of_tile(const thread_group& parent, unsigned width) {
    __hip_assert(is_power_of_two(width) && width <= warpSize);
    tiled_group tile(width);
    if (parent._width <= width) static_cast<thread_group&>(tile) = parent;
    return tile;
  }

  __CG_STATIC_QUALIFIER__ coalesced_group tile_of_lanes(const thread_group& parent, unsigned width) {
    if (!is_power_of_two(width)) return coalesced_group(0);
    const unsigned number = rank_in_lanes(parent._lanes) / width;
    lane_mask members = 0, left = parent._lanes;
    for (unsigned rank = 0; left; rank++, left &= left - 1) {
      if (rank / width == number) members |= left & -left;
    }
    coalesced_group tile(members);
    tile._meta_rank = number;
    tile._meta_size = (parent._width + width - 1) / width;
    return tile;
  }

#ifndef HIP_DISABLE_WARP_SYNC_BUILTINS
  template <class Group> __CG_STATIC_QUALIFIER__ coalesced_group side_of(const Group& parent, bool side) {
    const lane_mask chosen = __ballot_sync(parent.lanes(), side);
    return coalesced_group(side ? chosen : parent.lanes() ^ chosen);
  }
#endif
};

__CG_QUALIFIER__ multi_grid_group this_multi_grid() {
  return internal::factory::make<multi_grid_group>(__ockl_multi_grid_size());
}
__CG_QUALIFIER__ grid_group this_grid() {
  return internal::factory::make<grid_group>(internal::volume(gridDim) * internal::volume(blockDim));
}
__CG_QUALIFIER__ thread_block this_thread_block() {
  return internal::factory::make<thread_block>(thread_block::num_threads());
}
__CG_QUALIFIER__ coalesced_group coalesced_threads() {
  return internal::factory::make<coalesced_group>(__builtin_amdgcn_read_exec());
}
__CG_QUALIFIER__ thread_group this_thread() {
  return internal::factory::make<thread_group>(internal::cg_coalesced_group, 1u);
}

__CG_QUALIFIER__ thread_group tiled_partition(const thread_block&, unsigned width) {
  return internal::factory::tile_of_block(width);
}
__CG_QUALIFIER__ tiled_group tiled_partition(const tiled_group& parent, unsigned width) {
  return internal::factory::tile_of_tile(parent, width);
}
__CG_QUALIFIER__ coalesced_group tiled_partition(const coalesced_group& parent, unsigned width) {
  return internal::factory::tile_of_lanes(parent, width);
}
__CG_QUALIFIER__ thread_group tiled_partition(const thread_group& parent, unsigned width) {
  using namespace internal;
  if (parent.cg_type() == cg_tiled_group) return factory::tile_of_tile(parent, width);
  if (parent.cg_type() == cg_coalesced_group) return factory::tile_of_lanes(parent, width);
  return factory::tile_of_block(width);
}

namespace internal {
// The widest tile that can be cut from a group at compile time.
template <class Parent> struct widest_tile;
template <> struct widest_tile<thread_block> { static constexpr unsigned size = 64; };
template <unsigned Size, class Parent> struct widest_tile<thread_block_tile<Size, Parent>> {
  static constexpr unsigned size = Size;
};
}  // namespace internal

template <unsigned Size, class Parent>
__CG_QUALIFIER__ thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  static_assert(Size <= internal::widest_tile<Parent>::size, "A tile cannot exceed its parent.");
  return internal::factory::make<thread_block_tile<Size, Parent>>(parent);
}

#ifndef HIP_DISABLE_WARP_SYNC_BUILTINS
__CG_QUALIFIER__ coalesced_group binary_partition(const coalesced_group& parent, bool side) {
  return internal::factory::side_of(parent, side);
}
template <unsigned Size, class Parent>
__CG_QUALIFIER__ coalesced_group binary_partition(const thread_block_tile<Size, Parent>& parent,
                                                  bool side) {
  return internal::factory::side_of(parent, side);
}
#endif

template <class Group> __CG_QUALIFIER__ unsigned group_size(const Group& group) {
  return group.num_threads();
}
template <class Group> __CG_QUALIFIER__ unsigned thread_rank(const Group& group) {
  return group.thread_rank();
}
template <class Group> __CG_QUALIFIER__ bool is_valid(const Group& group) { return group.is_valid(); }
template <class Group> __CG_QUALIFIER__ void sync(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
#endif
#endif
