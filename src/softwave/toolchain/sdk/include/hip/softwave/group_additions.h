// Ways to make a cooperative group that ROCm 7 adds.
#pragma once

namespace cooperative_groups {

struct __group_of_lanes : coalesced_group {
  __CG_QUALIFIER__ __group_of_lanes(lane_mask members, bool side) : coalesced_group(members) {
    coalesced_info.tiled_info.meta_group_rank = side;
    coalesced_info.tiled_info.meta_group_size = 2;
  }
};

__CG_QUALIFIER__ thread_group this_thread() {
  struct alone : thread_group {
    __CG_QUALIFIER__ alone() : thread_group(internal::cg_coalesced_group, 1) {
      coalesced_info = {static_cast<lane_mask>(lane_mask{1} << __lane_id()), 1, {false, 1, 0, 1}};
    }
  };
  return alone();
}

template <typename Group>
__CG_QUALIFIER__ coalesced_group binary_partition(const Group& parent, bool side) {
  const unsigned long long chosen = __ballot(side);
  return __group_of_lanes(parent.lanes() & (side ? chosen : ~chosen), side);
}

}  // namespace cooperative_groups
