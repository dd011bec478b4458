-- Do as `instances.sql`, for the other spellings of an id.
SELECT constant, instance, instance.class || '[' || instance.id || ']'
FROM instance JOIN constants ON constants.class = instance.class AND id_key(constants.id::VARCHAR) = id_key(instance.id);
