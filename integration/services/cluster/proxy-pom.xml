<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>proxy</artifactId><version>1</version><packaging>pom</packaging>
  <!-- The proxy has a version of its own, as it may in a real cluster. -->
  <dependencyManagement><dependencies>
    <dependency><groupId>org.apache.pulsar</groupId><artifactId>pulsar</artifactId><version>4.0.8</version><type>pom</type><scope>import</scope></dependency>
    <!-- Not every mirror has 4.0.8 of this module. -->
    <dependency><groupId>org.apache.pulsar</groupId><artifactId>pulsar-opentelemetry</artifactId><version>4.0.7</version></dependency>
  </dependencies></dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>org.apache.pulsar</groupId><artifactId>pulsar-proxy</artifactId><version>4.0.8</version>
      <exclusions>
        <exclusion><groupId>org.apache.pulsar</groupId><artifactId>jetcd-core-shaded</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.13</version></dependency>
  </dependencies>
</project>
