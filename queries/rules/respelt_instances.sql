-- Do as `instances.sql`, for the other spellings of an id.
SELECT constant, instance, instance.class || '[' || instance.id || ']'
FROM instance JOIN sought ON sought.class = instance.class AND id_key(sought.id::VARCHAR) = id_key(instance.id);
