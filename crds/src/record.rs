//! The serde conventions that all resource types share.

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares structs in Kubernetes' manner: camelCase keys, every field optional and omitted when empty.
macro_rules! record {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$meta])*
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(skip_serializing_if = "crate::record::is_default")]
            pub $field: $type,
        )*}
    )*};
}
