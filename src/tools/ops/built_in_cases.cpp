// CI tests each of these, and `docs/ops.md` is made from them.

#include "ops/block_types.h"
#include "tools/ops/case_table.h"

namespace pippin {
namespace {

using Words = std::initializer_list<std::string_view>;

class CaseList {
 public:
  void add(Words ops, Words lists) {
    for (const std::string_view op : ops) {
      for (const std::string_view list : lists)
        cases.push_back({std::string(op), std::string(list), static_cast<int>(cases.size()) + 1});
    }
  }

  /// With each type that a model's weights can have in the place of "{}".
  void add_each_type(std::string_view op, std::string_view pattern) {
    for (const ggml::ElementType& type : ggml::all_types()) {
      const bool is_for_activations = type.name == "q8_1" || type.name == "q8_K";
      if (type.has_blocks() ? !is_for_activations : widened(type.stored) == DType::f32)
        add({op}, {text(fmt::runtime(pattern), type.name)});
    }
  }

  std::vector<OpCase> cases;
};

void add_elementwise(CaseList& list) {
  list.add({"ABS",  "CEIL",     "COS",        "ELU",         "EXP",       "EXPM1", "FLOOR",
            "GELU", "GELU_ERF", "GELU_QUICK", "HARDSIGMOID", "HARDSWISH", "LOG",   "NEG",
            "RELU", "ROUND",    "SGN",        "SIGMOID",     "SILU",      "SIN",   "SOFTPLUS",
            "SQR",  "SQRT",     "STEP",       "TANH",        "TRUNC"},
           {"type=f32,ne_a=[131,3,2,2],v=0", "type=f16,ne_a=[19,3,2,2],v=1"});
  list.add({"CLAMP"}, {"type=f32,ne=[37,3,2,2],min=-0.25,max=0.5"});
  list.add({"LEAKY_RELU"}, {"type=f32,ne_a=[37,3,2,2],negative_slope=0.125"});
  list.add({"SCALE"}, {"type=f32,ne=[37,3,2,2],scale=3,bias=0,inplace=0",
                       "type=f32,ne=[37,3,2,2],scale=-0.5,bias=2,inplace=1"});
  list.add({"GEGLU", "GEGLU_ERF", "GEGLU_QUICK", "REGLU", "SWIGLU"},
           {"type=f32,ne_a=[70,3,2,2],v=0,swapped=0", "type=f16,ne_a=[19,3,2,2],v=1,swapped=1",
            "type=f32,ne_a=[35,3,2,2],v=1,split"});
  list.add({"SWIGLU_OAI"}, {"type=f32,ne_a=[70,3,2,2],v=0,alpha=1.702,limit=7",
                            "type=f32,ne_a=[19,3,2,2],v=1,alpha=0.25,limit=3"});
  list.add({"ADD", "DIV", "MUL", "SUB"},
           {"type=f32,ne=[37,1,2,1],nr=[1,3,2,2],nf=1,perm1=0,src_overlap=0",
            "type=f16,ne=[5,3,2,2],nr=[2,1,1,1],nf=1,perm1=1,src_overlap=0",
            "type=f32,ne=[9,3,2,6],nr=[1,1,1,1],nf=1,perm1=0,src_overlap=1",
            "type=f32,ne=[37,3,2,1],nr=[1,1,1,2],nf=3,perm1=0,src_overlap=0"});
}

void add_movement(CaseList& list) {
  list.add_each_type("GET_ROWS", "type={},n=512,m=9,r=6,be1=3,be2=2,v=1");
  list.add({"GET_ROWS"},
           {"type=i32,n=7,m=9,r=5,be1=1,be2=1,v=0", "type=f32,n=1,m=9,r=20,be1=2,be2=1,v=0"});
  list.add_each_type("GET_ROWS_BACK", "type={},n=256,m=3,r=6,b=1,v=0");
  list.add({"GET_ROWS_BACK"}, {"type=f32,n=7,m=9,r=6,b=1,v=1"});
  list.add_each_type("SET_ROWS",
                     "type_src=f32,type_dst={},type_idx=i64,ne=[256,5,2,1],nr23=[2,3],r=3,v=0");
  list.add({"SET_ROWS"},
           {"type_src=f16,type_dst=q4_0,type_idx=i32,ne=[96,70,1,2],nr23=[1,1],r=64,v=1",
            "type_src=f16,type_dst=f16,type_idx=i32,ne=[7,5,1,1],nr23=[1,1],r=1,v=1",
            "type=f32,type_idx=i64,ne=[1,9,1,2],nr23=[3,1],r=4,v=1"});
  list.add({"CONT"},
           {"type=f32,ne=[19,37,2,2],use_view_slice=0", "type=bf16,ne=[7,3,2,2],use_view_slice=1"});
  list.add({"DUP"}, {"type=i32,ne=[7,5,3,2]", "type=i16,ne=[7,5,3,2],permute=[1,2,0,3]"});
  list.add({"CONCAT"}, {"type=f32,ne_a=[3,5,2,2],ne_b_d=19,dim=0,v=9",
                        "type=f16,ne_a=[7,3,2,2],ne_b_d=4,dim=2,v=6",
                        "type=q4_0,ne_a=[64,3,2,1],ne_b_d=32,dim=0,v=3"});
  list.add({"REPEAT"},
           {"type=f32,ne=[7,1,3,2],nr=[2,3,1,2]", "type=i16,ne=[1,5,3,1],nr=[4,1,2,1]"});
  list.add({"FILL"}, {"type=f32,ne=[37,3,2,2],c=-2.5"});
  list.add_each_type("CPY",
                     "type_src={},type_dst=f32,ne_src=[256,3,2,2],permute_src=[0,2,1,3],"
                     "permute_dst=[0,0,0,0],_src_transpose=0");
  list.add_each_type("CPY",
                     "type_src=f32,type_dst={},ne_src=[256,3,1,1],permute_src=[0,0,0,0],"
                     "permute_dst=[0,0,0,0],_src_transpose=0");
  list.add({"CPY"}, {"type_src=f32,type_dst=f16,ne_src=[7,5,3,2],permute_src=[0,0,0,0],"
                     "permute_dst=[1,2,0,3],_src_transpose=1",
                     "type_src=f32,type_dst=i32,ne_src=[7,5,3,2],ne_dst=[2,3,5,7],"
                     "permute_src=[0,0,0,0],permute_dst=[0,0,0,0],_src_transpose=0",
                     "type_src=f32,type_dst=bf16,ne_src=[7,5,3,1],permute_src=[0,0,0,0],"
                     "permute_dst=[0,0,0,0],_src_transpose=0,dst_alloc=[7,5,3,2]",
                     "type_src=f32,type_dst=q8_0,ne_src=[64,2,3,1],permute_src=[0,0,0,0],"
                     "permute_dst=[0,0,0,0],_src_transpose=0,dst_alloc=[96,4,3,1]"});
}

void add_layers(CaseList& list) {
  list.add_each_type(
      "MUL_MAT", "type_a={},type_b=f32,m=70,n=7,k=512,bs=[1,1],nr=[1,1],per=[0,1,2,3],k_v=0,o=1");
  list.add({"MUL_MAT"},
           {"type_a=q4_K,type_b=f32,m=70,n=1,k=512,bs=[1,1],nr=[1,1],per=[0,1,2,3],k_v=0,o=1",
            "type_a=q8_0,type_b=f32,m=20,n=3,k=96,bs=[3,2],nr=[2,1],per=[0,2,1,3],k_v=0,o=1",
            "type_a=f16,type_b=f16,m=9,n=5,k=21,bs=[2,3],nr=[1,2],per=[0,1,2,3],k_v=40,o=1",
            "type_a=f32,type_b=f32,m=9,n=5,k=21,bs=[1,1],nr=[3,1],per=[0,1,2,3],k_v=0,o=3"});
  list.add_each_type("OUT_PROD", "type_a={},type_b=f32,m=256,n=3,k=4,bs=[1,1],nr=[1,1],trans_b=0");
  list.add({"OUT_PROD"}, {"type_a=f32,type_b=f32,m=21,n=5,k=9,bs=[2,3],nr=[2,1],trans_b=1",
                          "type_a=q4_1,type_b=f16,m=64,n=5,k=9,bs=[1,1],nr=[1,2],trans_b=0"});
  list.add({"NORM"}, {"type=f32,ne=[67,3,2,2],v=0,eps=0.00001,noncontig_rows=0",
                      "type=f32,ne=[40,6,4,2],v=1,eps=0.1,noncontig_rows=1"});
  list.add({"RMS_NORM"}, {"type=f32,ne=[67,3,2,2],v=0,eps=0.00001,inplace=0",
                          "type=f32,ne=[40,6,4,2],v=1,eps=0.1,inplace=1"});
  for (const std::string_view kind : {"max", "avg"}) {
    const auto with = [&](std::string_view rest) {
      return text("pool_type={},type_input=f32,{}", kind, rest);
    };
    list.add({"POOL_1D"}, {with("ne_input=[17,3,2,2],k0=4,s0=3,p0=2"),
                           with("ne_input=[9,2,1,1],k0=1,s0=1,p0=2")});
    list.add({"POOL_2D"}, {with("ne_input=[11,9,3,2],k0=3,k1=2,s0=2,s1=1,p0=1,p1=0"),
                           with("ne_input=[6,5,2,1],k0=1,k1=3,s0=1,s1=2,p0=1,p1=2")});
  }
  list.add({"IM2COL"}, {"type_input=f32,type_kernel=f16,dst_type=f16,ne_input=[17,3,2,1],"
                        "ne_kernel=[4,3,5,1],s0=3,s1=0,p0=1,p1=0,d0=2,d1=0,is_2D=0",
                        "type_input=f32,type_kernel=f32,dst_type=f32,ne_input=[11,9,3,2],"
                        "ne_kernel=[3,2,3,5],s0=2,s1=1,p0=0,p1=2,d0=1,d1=3,is_2D=1"});
  list.add({"IM2COL_3D"},
           {"type_input=f32,type_kernel=f32,dst_type=f32,ne_input=[7,6,5,6],ne_kernel=[3,2,2,3],"
            "IC=3,s0=2,s1=1,s2=3,p0=1,p1=0,p2=2,d0=1,d1=3,d2=2,v=0",
            "type_input=f32,type_kernel=f16,dst_type=f16,ne_input=[8,7,6,7],ne_kernel=[2,3,1,2],"
            "IC=2,s0=1,s1=2,s2=1,p0=0,p1=1,p2=0,d0=2,d1=1,d2=1,v=1"});
}

void add_convs(CaseList& list) {
  list.add({"CONV_2D"},
           {"ne_input=[11,9,3,2],ne_kernel=[3,2,3,5],type_kernel=f32,stride0=2,stride1=1,"
            "padding0=0,padding1=2,dilation0=1,dilation1=3,cwhn=0",
            "ne_input=[7,9,4,1],ne_kernel=[2,3,4,3],type_kernel=f16,stride0=1,stride1=3,"
            "padding0=3,padding1=1,dilation0=2,dilation1=1,cwhn=1",
            "ne_input=[4,1,2,1],ne_kernel=[2,3,2,3],type_kernel=f32,stride0=1,stride1=5,"
            "padding0=0,padding1=1,dilation0=1,dilation1=2,cwhn=0"});
  list.add({"CONV_3D"},
           {"N=2,IC=3,ID=5,IH=6,IW=7,OC=4,KD=2,KH=2,KW=3,s0=2,s1=1,s2=3,p0=1,p1=0,p2=2,"
            "d0=1,d1=3,d2=2,type_kernel=f16"});
}

void add_attention(CaseList& list) {
  list.add({"SOFT_MAX"},
           {"type=f32,ne=[37,3,1,1],mask=0,sinks=0,m_prec=f32,nr23=[2,1],scale=3,max_bias=0",
            "type=f32,ne=[19,3,2,1],mask=1,sinks=1,m_prec=f16,nr23=[3,2],scale=0.5,max_bias=8,"
            "inplace=1"});
  list.add({"FLASH_ATTN_EXT"},
           {"hsk=40,hsv=24,nh=2,nr23=[3,2],kv=37,nb=5,mask=1,sinks=0,max_bias=8,logit_softcap=0,"
            "prec=f32,type_K=f16,type_V=f16,permute=[0,2,1,3]",
            "hsk=16,hsv=16,nh=2,nr23=[1,1],kv=9,nb=1,mask=0,sinks=0,max_bias=0,logit_softcap=0,"
            "prec=def,type_KV=bf16,permute=[0,1,2,3]",
            "hsk=64,hsv=32,nh=2,nr23=[2,1],kv=19,nb=3,mask=1,sinks=1,max_bias=0,logit_softcap=2,"
            "prec=f32,type_K=q8_0,type_V=q4_0,permute=[0,1,2,3]"});
  list.add({"ROPE", "ROPE_BACK"},
           {"type=f32,ne_a=[24,3,5,2],n_dims=16,mode=0,n_ctx=64,fs=1,ef=0,af=1,ff=1,v=1,inplace=0",
            "type=f16,ne_a=[24,3,5,1],n_dims=16,mode=2,n_ctx=64,fs=0.5,ef=0.75,af=1.5,ff=0,v=2,"
            "inplace=1"});
  for (const int mode : {8, 24, 40}) {
    list.add({"ROPE"},
             {text("type=f32,ne_a=[24,3,5,1],n_dims=24,mode={},n_ctx=64,fs=1,ef=0,af=1,ff=0,v=0",
                   mode)});
  }
}

void add_experts(CaseList& list) {
  list.add_each_type("MUL_MAT_ID", "type_a={},type_b=f32,n_mats=4,n_used=2,b=1,m=20,n=9,k=256");
  list.add({"MUL_MAT_ID"}, {"type_a=q4_K,type_b=f32,n_mats=7,n_used=2,b=0,m=70,n=1,k=256",
                            "type_a=iq4_nl,type_b=f32,n_mats=9,n_used=2,b=0,m=5,n=4,k=64",
                            "type_a=f16,type_b=f16,n_mats=16,n_used=3,b=1,m=130,n=2,k=21",
                            "type_a=f32,type_b=f32,n_mats=2,n_used=2,b=0,m=9,n=600,k=5"});
  list.add({"ADD_ID"}, {"type_a=f32,type_b=f32,n_embd=37,n_experts=5,n_experts_used=2,n_token=3"});
  list.add({"ARGSORT"}, {"type=f32,ne=[37,3,2,2],order=0", "type=f32,ne=[60,3,1,1],order=1"});
  list.add({"TOP_K"}, {"type=f32,ne=[67,3,2,2],k=4,ties=0", "type=f32,ne=[37,3,1,1],k=9,ties=1"});
  list.add({"SUM_ROWS"}, {"type=f32,ne=[67,3,2,2],permute=0,slice=0",
                          "type=f32,ne=[11,5,6,3],permute=1,slice=1"});
}

void add_delta_nets(CaseList& list) {
  for (const std::string_view rest :
       {"head_size=72,n_seq_tokens=1,n_seqs=1,v_repeat=1,permuted=0,kda=0",
        "head_size=16,n_seq_tokens=9,n_seqs=2,v_repeat=3,permuted=1,kda=0,K=1",
        "head_size=21,n_seq_tokens=5,n_seqs=2,v_repeat=2,permuted=0,kda=1,K=3",
        "head_size=8,n_seq_tokens=2,n_seqs=3,v_repeat=1,permuted=1,kda=1,K=4"})
    list.add({"GATED_DELTA_NET"}, {text("type=f32,head_count=2,{}", rest)});
  list.add({"SSM_CONV"}, {"type=f32,ne_a=[4,37,1,1],ne_b=[4,37,1,1]",
                          "type=f32,ne_a=[19,20,2,1],ne_b=[3,20,1,1]"});
  list.add({"L2_NORM"}, {"type=f32,ne=[67,3,2,2]", "type=f32,ne=[40,6,4,2],eps=2.5,v=1",
                         "type=f32,ne=[9,5,2,1],eps=0,v=0,noncontig_rows=1"});
}

}  // namespace

std::vector<OpCase> built_in_cases() {
  CaseList list;
  add_elementwise(list);
  add_movement(list);
  add_layers(list);
  add_convs(list);
  add_attention(list);
  add_experts(list);
  add_delta_nets(list);
  return list.cases;
}

}  // namespace pippin
