"""Instructions that compute kernels have no use for."""

from softwave.lift.semantics.registry import refuse

refuse("images and ray tracing are not modelled", "image_*", "ds_bvh_*")
refuse(
    "it is for graphics shaders",
    *("exp", "v_interp_*", "lds_param_load", "lds_direct_load", "s_endpgm_ordered_ps_done"),
    *("ds_add_gs_reg_rtn", "ds_sub_gs_reg_rtn"),
)
refuse("the global data share is not modelled", "ds_gws_sema_*", "ds_ordered_count")
refuse(
    "it is for trap handlers and debuggers", "s_rfe_b64", "s_sethalt", "s_setkill", "s_sendmsghalt"
)
refuse("no compiler emits sub-vector loops", "s_subvector_loop_begin", "s_subvector_loop_end")
