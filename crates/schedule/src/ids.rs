//! The numbers by which the scheduler knows things. Each indexes a `Vec` of what it names.

macro_rules! id_type {
    ($(#[$about:meta])* $name:ident) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub usize);

        impl<T> std::ops::Index<$name> for Vec<T> {
            type Output = T;

            fn index(&self, id: $name) -> &T {
                &self[id.0]
            }
        }

        impl<T> std::ops::IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.0]
            }
        }
    };
}

id_type!(
    /// One test, one batch of cases, or one `setup`. Tasks are numbered in the order in which they should start.
    TaskId
);
id_type!(
    /// A physical device, however many runtimes show it.
    CardId
);
id_type!(PoolId);
id_type!(
    /// Something on the host that tasks take a share of: memory, cores, a lock or a parallelism group.
    ResourceId
);
id_type!(
    /// A thread that runs tasks.
    WorkerId
);
