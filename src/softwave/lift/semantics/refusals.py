"""Instructions that are not modelled, each with the reason that a user is given."""

from softwave.lift.semantics.registry import refuse

refuse("images and ray tracing are not modelled", "image_*", "ds_bvh_*")
refuse(
    "it is for graphics shaders",
    *("exp", "v_interp_*", "lds_param_load", "lds_direct_load", "s_endpgm_ordered_ps_done"),
    *("ds_add_gs_reg_rtn", "ds_sub_gs_reg_rtn", "v_screen_partition_4se_b32"),
    *("global_atomic_ordered_add_b64", "s_alloc_vgpr"),
)
refuse("the global data share is not modelled", "ds_gws_sema_*", "ds_ordered_count")
refuse(
    "it is for trap handlers and debuggers",
    *("s_rfe_b64", "s_rfe_restore_b64", "s_sethalt", "s_setkill", "s_sendmsghalt"),
)
refuse("no compiler emits sub-vector loops", "s_subvector_loop_begin", "s_subvector_loop_end")
refuse(
    "only the workgroup's own barrier is modelled",
    *("s_barrier_init", "s_barrier_join", "s_barrier_leave", "s_get_barrier_state"),
)
refuse(
    "no compiler emits it",
    *("s_cbranch_g_fork", "s_cbranch_i_fork", "s_cbranch_join", "s_setvskip"),
    *("s_scratch_*", "s_buffer_store_*", "s_buffer_atomic_*", "buffer_store_lds_b32"),
)
refuse("loads that transpose are not modelled", "global_load_tr_*")
refuse("sparse matrix products are not modelled", "v_smfmac_*", "v_swmmac_*")
